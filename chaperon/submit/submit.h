/* The clients that start jobs and steps. */
#pragma once

#include "chaperon/call/request.h"

request_handler handle_salloc, handle_sbatch, handle_srun;

/* Sets up what requests share. The chaperon calls it before it forks. */
void submit_init(const struct policy *policy);
/* Moves to the logs of the project's ended jobs what a site's Epilog, say, has added since. */
void submit_complete_logs(struct request *request);
