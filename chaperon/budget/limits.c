#include "chaperon/budget/limits.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/mem.h"
#include "base/text.h"
#include "chaperon/budget/amount.h"
#include "chaperon/slurm/cluster.h"

#define HOUR_SECONDS 3600

/* The limits that many jobs share. */
struct budget {
	int64_t queued_jobs, cpu_hours, gpu_hours;
	const char *section, *whose;
};

static struct budget budget_of(const struct policy *policy, bool per_user)
{
	const struct slurm_limits *limits = &policy->slurm.limits;

	if (per_user)
		return (struct budget){ limits->per_user.queued_jobs,
					limits->per_user.cpu_hours_per_day,
					limits->per_user.gpu_hours_per_day, "slurm.limits.per_user",
					"your jailed jobs, in any project," };
	return (struct budget){ limits->queued_jobs, limits->cpu_hours_per_day,
				limits->gpu_hours_per_day, "slurm.limits", "the project's jobs" };
}

static bool has_hours(struct budget budget)
{
	return budget.cpu_hours >= 0 || budget.gpu_hours >= 0;
}

bool limits_count_hours(const struct policy *policy)
{
	return has_hours(budget_of(policy, true)) || has_hours(budget_of(policy, false));
}

bool limits_use_book(const struct policy *policy, bool per_user)
{
	struct budget budget = budget_of(policy, per_user);

	return has_hours(budget) || budget.queued_jobs >= 0;
}

bool limits_need_book(const struct policy *policy)
{
	return limits_use_book(policy, true) || limits_use_book(policy, false);
}

bool limits_need_size(const struct policy *policy)
{
	const struct slurm_limits *limits = &policy->slurm.limits;

	return limits_count_hours(policy) || limits->nodes >= 0 || limits->cpus >= 0 ||
	       limits->gpus >= 0 || limits->memory_mb >= 0;
}

bool limits_need_time(const struct policy *policy)
{
	return limits_count_hours(policy) || policy->slurm.limits.time_minutes >= 0;
}

bool limits_list_has(const struct policy *policy, const struct rules *list, const char *name)
{
	bool exact = list == &policy->slurm.limits.partitions;

	rules_each(rule, list)
		if ((exact ? strcmp : strcasecmp)(rule->value, name) == 0)
			return true;
	return false;
}

static int refuse_name(const struct policy *policy, const struct rules *list, const char *name,
		       struct err *err)
{
	const struct slurm_limits *limits = &policy->slurm.limits;
	const char *key = list == &limits->partitions ? "partitions" : "accounts";
	auto_buf struct buf allowed = { 0 };

	rules_each(rule, list)
		buf_addf(&allowed, "%s%s", allowed.len ? ", " : "", rule->value);
	err_set(err, "\"%.100s\" is refused: slurm.limits.%s allows only %s", name,
		list == &limits->qos ? "qos" : key, buf_str(&allowed));
	return err_remedy(err, "use %s" LIMITS_ASK("%s=NAME"),
			  list->n > 1 ? "one of those" : "that",
			  list == &limits->qos ? "qos" : key);
}

int limits_check_names(const struct policy *policy, const struct rules *list, const char *names,
		       struct err *err)
{
	auto_strv struct strv each = { 0 };

	if (!list->n || !names)
		return 0;
	strv_split(&each, names, ",");
	/* To Slurm, no name means the default. */
	if (!each.n)
		return refuse_name(policy, list, names, err);
	strv_each(name, &each)
		if (!limits_list_has(policy, list, *name))
			return refuse_name(policy, list, *name, err);
	return 0;
}

int limits_check_size(const struct policy *policy, const struct demand *demand, struct err *err)
{
	const struct slurm_limits *limits = &policy->slurm.limits;
	const struct {
		int64_t asked, limit;
		const char *unit, *key, *options;
	} sizes[] = {
		{ demand->nodes, limits->nodes, "nodes", "nodes", "--nodes" },
		{ demand->gpus, limits->gpus, "GPUs", "gpus", "--nodes and --gres" },
		{ demand->cpus, limits->cpus, "CPUs", "cpus", "--ntasks and --cpus-per-task" },
		{ demand->memory_mb, limits->memory_mb, "MiB of memory", "memory_mb",
		  "--nodes and --mem" },
	};

	for (size_t i = 0; i < ARRAY_LEN(sizes); i++) {
		if (sizes[i].limit < 0 || sizes[i].asked <= sizes[i].limit)
			continue;
		err_set(err,
			"the job is refused: it could be given %" PRId64
			" %s, and slurm.limits.%s allows %" PRId64,
			sizes[i].asked, sizes[i].unit, sizes[i].key, sizes[i].limit);
		return err_remedy(err, "ask for less with %s" LIMITS_ASK("%s=%" PRId64),
				  sizes[i].options, sizes[i].key, sizes[i].asked);
	}
	return 0;
}

int limits_check_time(const struct policy *policy, int64_t minutes, struct err *err)
{
	int64_t limit = policy->slurm.limits.time_minutes;

	if (limit >= 0 && minutes > limit) {
		auto_free char *asked = minutes == AMOUNT_MAX ?
						xstrdup("for ever") :
						xasprintf("for %" PRId64 " minutes", minutes);

		err_set(err,
			"the job is refused: it could run %s, and slurm.limits.time_minutes allows "
			"%" PRId64,
			asked, limit);
		return err_remedy(err,
				  "give it a time limit of at most %" PRId64
				  " minutes" LIMITS_ASK("time_minutes=N"),
				  limit);
	}
	if (minutes < AMOUNT_MAX || !limits_count_hours(policy))
		return 0;
	err_set(err, "the job is refused: it has no time limit, and slurm.limits counts its hours");
	return err_remedy(err, "give it one with --time");
}

int limits_check_cluster(const struct policy *policy, const char *clusters, struct err *err)
{
	if (!clusters || strcasecmp(clusters, site_cluster_name()) == 0 ||
	    !(limits_need_size(policy) || limits_need_book(policy)))
		return 0;
	err_set(err, "cluster %.100s is refused: slurm.limits can be counted only on %s", clusters,
		site_cluster_name());
	return err_remedy(err, "leave out --clusters");
}

static int check_hours(int64_t limit, int64_t used, int64_t more, const char *unit,
		       const char *section, const char *key, struct err *err)
{
	int64_t left;

	if (limit < 0)
		return 0;
	left = MAX(amount_times(limit, HOUR_SECONDS) - used, 0);
	if (more <= left)
		return 0;
	/* In hundredths, each rounded away from the other. */
	more = amount_divide(more, HOUR_SECONDS / 100);
	left /= HOUR_SECONDS / 100;
	err_set(err,
		"the job is refused: it could use %.2f %s-hours, and %.2f of today's %" PRId64
		" are left (%s.%s)",
		(double)more / 100, unit, (double)left / 100, limit, section, key);
	return err_remedy(err,
			  "ask for less time or fewer %ss, or wait for jobs to end; the day "
			  "starts at 00:00 UTC" LIMITS_ASK("%s.%s=N"),
			  unit, section, key);
}

int limits_check_usage(const struct policy *policy, bool per_user, const struct usage *used,
		       const struct usage *more, struct err *err)
{
	struct budget budget = budget_of(policy, per_user);
	int64_t room = MAX(budget.queued_jobs - used->queued, 0);

	if (budget.queued_jobs >= 0 && more->queued > room) {
		err_set(err,
			"the job is refused: it would add %" PRId64 " to the queue, and %" PRId64
			" of %" PRId64 " places are left (%s.queued_jobs)",
			more->queued, room, budget.queued_jobs, budget.section);
		return err_remedy(
			err,
			"wait for some of %s to end, or cancel them" LIMITS_ASK("%s.queued_jobs=N"),
			budget.whose, budget.section);
	}
	if (check_hours(budget.gpu_hours, used->gpu_seconds, more->gpu_seconds, "GPU",
			budget.section, "gpu_hours_per_day", err) < 0)
		return -1;
	return check_hours(budget.cpu_hours, used->cpu_seconds, more->cpu_seconds, "CPU",
			   budget.section, "cpu_hours_per_day", err);
}
