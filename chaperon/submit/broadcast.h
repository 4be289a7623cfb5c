/* srun --bcast. */
#pragma once

#include "chaperon/submit/job.h"

/* If component @index has the option, copies its program to the nodes, and makes it run the copy.
 */
int broadcast_program(struct job *job, size_t index, struct err *err);
