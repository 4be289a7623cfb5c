/* A jailed shell says so in its prompt, whatever the user's own files make of that. */
#pragma once

#include "plan/draft.h"

/* Adds a hook to the system's start-up files of bash and zsh. */
void draft_prompt(struct draft *draft);
/* For the shell that sjail starts itself: not every bash has such a file, or every backend a copy.
 */
void prompt_mark_shell(struct plan *plan, const struct policy *policy);
