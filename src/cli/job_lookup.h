/* Asking Slurm's own clients about one job, since `sjail` links no libslurm. */
#pragma once

#include "base/buf.h"
#include "policy/policy.h"

struct job_facts {
	uid_t uid;
	char *id; /* a plain number, also for a task of an array */
	char *state;
	char *work_dir;
	char *std_out, *std_err; /* NULL once only accounting has the job */
};

void job_facts_free(struct job_facts *facts);

/* Fills the zeroed @facts, from the controller or else from accounting. */
int job_lookup(struct job_facts *facts, const struct policy *policy, const char *id,
	       struct err *err);
/* Appends the script that Slurm was given for job @id, or nothing if it has none. */
void job_lookup_script(struct buf *script, const struct policy *policy, const char *id);
