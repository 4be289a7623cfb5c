/* sprio's report of all jobs, cut down to those in scope. 24.05 to 25.11.2 take no list of ids. */
#pragma once

#include "chaperon/query/jobs.h"
#include "chaperon/query/options.h"

int priorities_show(struct query *query, const struct jobs *jobs, struct err *err);
