/* Putting a project back as a checkpoint has it. */
#pragma once

#include "run/checkpoint/changes.h"

/* Gives ENTRY_AT_STAKE to the files that restore_changes() would remove or replace. */
void restore_mark_at_stake(struct changes *changes);
/*
 * Undoes the chosen changes, and notes an obstacle at each that it could not. The files at stake
 * must have been through capture_content(): no file is destroyed that it did not keep.
 */
void restore_changes(struct changes *changes, struct progress *progress);
/* In its place: only gives back the modes of the directories that the scan opened up. */
void restore_nothing(struct changes *changes);
