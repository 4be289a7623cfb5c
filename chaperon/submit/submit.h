/* The clients that start jobs and steps. */
#pragma once

#include "chaperon/request.h"

request_handler handle_salloc, handle_sbatch, handle_srun;

/* Sets up what requests share. The chaperon calls it before it forks. */
void submit_init(const struct policy *policy);
