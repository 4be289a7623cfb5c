/*
 * srun's own output files. The real srun may not open a path of the user's, and the name may hold a
 * job or step id that only it learns. So it asks for each file by number and ids, through
 * sjail-output.so, and gets the descriptor that the shim opens. No output passes the chaperon.
 */
#pragma once

#include "chaperon/submit/job.h"

struct step_output {
	struct job *job;
	char *socket_name;
	struct strv patterns; /* the user's */
};

/* Returns the pattern to give the real srun in place of the user's. */
char *step_output_add(struct step_output *output, const char *pattern, struct err *err);
void step_output_free(struct step_output *output);
