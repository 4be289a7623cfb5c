/* Puts sjail-node-ssh in the place of ssh, so that ssh to a node of the job starts a step. */
#pragma once

#include "plan/draft.h"

/* Call it after the blocked commands are drafted: an ssh that commands.block names is left so. */
void draft_node_ssh(struct draft *draft);
