/* The lines that differ in a text file. */
#pragma once

#include "run/checkpoint/changes.h"

/* Adds the hunks of `diff -u` to @item as "patch". False for what is not a small text file. */
bool patch_add(struct json_object *item, const struct changes *changes,
	       const struct change *change);
