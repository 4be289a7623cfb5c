/* Comparing a job with slurm.limits, and the words of each refusal. */
#pragma once

#include "chaperon/budget/demand.h"
#include "chaperon/budget/usage.h"

/* Is there a limit on CPU-hours or GPU-hours? */
bool limits_count_hours(const struct policy *policy);
/* On those, or on the queue: is a book needed? */
bool limits_need_book(const struct policy *policy);
/* The same, for the user's book or for the project's. */
bool limits_use_book(const struct policy *policy, bool per_user);
/* On hours, or on what one job is given? */
bool limits_need_size(const struct policy *policy);
/* On hours, or on a job's time? */
bool limits_need_time(const struct policy *policy);

/* Is @name on the list? Slurm ignores case, except in the names of partitions. */
bool limits_list_has(const struct policy *policy, const struct rules *list, const char *name);
/* Checks each of the comma-separated @names, which may be NULL, against one of the three lists. */
int limits_check_names(const struct policy *policy, const struct rules *list, const char *names,
		       struct err *err);
int limits_check_size(const struct policy *policy, const struct demand *demand, struct err *err);
int limits_check_time(const struct policy *policy, int64_t minutes, struct err *err);
/* Budgets rest on what the local cluster says. @clusters may be NULL. */
int limits_check_cluster(const struct policy *policy, const char *clusters, struct err *err);
/* Is there room for @more beside @used, in the user's budget or in the project's? */
int limits_check_usage(const struct policy *policy, bool per_user, const struct usage *used,
		       const struct usage *more, struct err *err);

/* The end of a remedy, for a limit that a grant can change. */
#define LIMITS_ASK(limit) "; or ask the user: `sjail --request " limit " --reason TEXT`"
