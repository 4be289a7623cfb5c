/* What a profile's "agent" section does to a jail. Without a profile, these do nothing. */
#pragma once

#include "plan/draft.h"

/* Always there under a profile, whether or not the agent has a file of instructions. */
#define AGENT_NOTE INSIDE_DIR "/note.md"
#define AGENT_WHY_SETTINGS "the agent's settings, without their secrets"

/* Adds the agent's installation and the user's files to a policy that is not yet sealed. */
void agent_discover(struct policy *policy, const char *command, char *const *env);
/* A stage of plan_build(): the note, the instructions, and state for a home that keeps none. */
void draft_agent(struct draft *draft);
/* After plan_prepare(): updates the settings in the private home, and says which it left out. */
int agent_prepare(const struct plan *plan, const struct policy *policy, struct buf *warnings,
		  struct err *err);
/*
 * For a backend that cannot mount, and has the jail's home at @home: puts the instructions there,
 * and links to the user's trees.
 */
int agent_in_place(const struct plan *plan, const struct policy *policy, const char *home,
		   struct err *err);
/* Appends @command, which may be empty, with the profile's arguments if it is the agent. */
void agent_command(struct strv *argv, const struct policy *policy, char *const *command);

/* Appends what the agent is told about the jail. */
void agent_note(struct buf *out, const struct plan *plan, const struct policy *policy);
/* Is @command, a name or a path, the profile's agent? */
bool agent_is_command(const struct policy *policy, const char *command);
