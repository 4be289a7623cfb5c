/* sjail-git, which stands in front of git in a jail whose project is a repository. */
#pragma once

#include "base/layout.h"

#define GIT_GUARD_PROGRAM "sjail-git"
/* In INSIDE_DIR: the protected paths that a checkout could meet, each with a NUL after it. */
#define GIT_GUARD_FILE "protected-files"

struct draft;
/* It comes after draft_commands(), and leaves a git alone that commands.block has a rule for. */
void draft_git_guard(struct draft *draft);
