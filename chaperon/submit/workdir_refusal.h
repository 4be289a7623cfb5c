/* Some sites refuse jobs by their directory, which for a jailed job is its ledger entry. */
#pragma once

#include "chaperon/call/client.h"

/*
 * Call with the wait @status of a submission's @call. If Slurm made no job of @entry and would
 * take one from another state directory, tells the user the line that moves it.
 */
void workdir_explain_refusal(struct request *request, const struct client_call *call,
			     const char *entry, int status);
