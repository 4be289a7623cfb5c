/* Telling the site's hooks and staff what a job really is. See docs/admin/site-hooks.md. */
#pragma once

#include "chaperon/submit/job.h"

/* Starts the real client's command line, and so Slurm's SubmitLine. A later --chdir replaces it. */
#define JAILED_JOB_MARK "--chdir=/sjail-job"

/* Describes component @index in the call's variables, and in its ledger entry if it has one. */
int describe_component(struct job *job, size_t index, struct err *err);
