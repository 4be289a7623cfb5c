#include "run/runs.h"

#include <errno.h>
#include <time.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "policy/audit.h"
#include "run/project_lock.h"
#include "run/queue.h"
#include "run/running.h"

#define DAY_SECONDS 86400
#define ANSWER_TIMEOUT_MS 2000

struct search {
	struct run *run;
	const char *jail;
};

void run_free(struct run *run)
{
	free(run->jail);
	free(run->host);
	free(run->command);
	free(run->profile);
	free(run->reason);
	*run = (struct run){ 0 };
}

const char *run_state_name(enum run_state state)
{
	static const char *const names[] = { "running", "ended", "stopped", "lost" };

	return names[state];
}

static bool take_event(struct json_object *record, void *context)
{
	const struct search *search = context;
	const char *event = json_get_str(record, "event"), *jail = json_get_str(record, "jail");
	struct run *run = search->run;

	if (!jail || (search->jail && !starts_with(jail, search->jail)) ||
	    json_get_str(record, "job"))
		return true;
	if (streq(event, "start")) {
		run_free(run);
		run->jail = xstrdup(jail);
		run->host = xstrdup(json_get_str(record, "node") ?: "");
		run->command = xstrdup(json_get_str(record, "command") ?: "");
		run->profile = xstrdup(json_get_str(record, "profile"));
		run->started = audit_time(record);
		run->status = -1;
		run->state = RUN_LOST;
	} else if (streq(event, "end") && run->jail && streq(jail, run->jail)) {
		run->state = json_get_bool(record, "stopped") ? RUN_STOPPED : RUN_ENDED;
		run->ended = audit_time(record);
		run->status = (int)json_get_int(record, "status", -1);
		run->signal = (int)json_get_int(record, "signal", 0);
		str_replace(&run->reason, xstrdup(json_get_str(record, "reason")));
	}
	return true;
}

/* Fails with EBUSY if the project's jail @id runs, or for NULL any of its jails. */
static int check_no_jail(const struct policy *policy, const char *id, struct err *err)
{
	auto_json struct json_object *jails = json_object_new_array();
	int result = running_list(jails, policy, ANSWER_TIMEOUT_MS, err);

	for (size_t i = 0; i < json_object_array_length(jails); i++) {
		struct json_object *jail = json_object_array_get_idx(jails, i);
		const char *found = json_get_str(jail, "jail") ?: "";

		if (!running_in_project(jail, policy) || running_is_silent(jail) ||
		    (id && !streq(id, found)))
			continue;
		err_set(err, "jail %s of %s is running on %s", found, policy->project,
			json_get_str(jail, "host"));
		err->errnum = EBUSY;
		return -1;
	}
	return result;
}

static bool still_runs(const struct policy *policy, const char *id)
{
	long long since = clock_ms();
	struct err ignored;

	if (check_no_jail(policy, id, &ignored) < 0)
		return true;
	running_settle(since);
	return check_no_jail(policy, id, &ignored) < 0;
}

int runs_find(struct run *run, const struct policy *policy, const char *jail, struct err *err)
{
	/* The log may be long, and the run is most often a recent one. */
	static const int64_t days[] = { 1, 8, 64, INT32_MAX };
	struct search search = { run, jail };
	auto_free char *id = NULL;

	for (size_t i = 0; i < ARRAY_LEN(days) && !run->jail; i++) {
		int64_t since = time(NULL) - days[i] * DAY_SECONDS;

		if (audit_read(policy, since, take_event, &search, err) < 0)
			return -1;
	}
	if (!run->jail) {
		if (jail)
			err_set(err, "%s has no run of jail %s on record", policy->project, jail);
		else
			err_set(err, "%s has no run on record", policy->project);
		err->errnum = ENOENT;
		return err_remedy(err, "`sjail --log` shows the project's jails, and -C names "
				       "another project");
	}
	if (run->state == RUN_LOST && still_runs(policy, run->jail))
		run->state = RUN_RUNNING;
	if (run->state != RUN_LOST)
		return 0;
	/* It may have ended just now. */
	id = xstrdup(run->jail);
	search.jail = id;
	return audit_read(policy, run->started, take_event, &search, err);
}

static int refuse_busy(struct err *err)
{
	err->errnum = EBUSY;
	return err_remedy(err,
			  "wait for it, or end the project's jails and jobs with `sjail --stop`");
}

int runs_check_idle(struct policy *policy, char *const *env, struct err *err)
{
	auto_queue struct queue queue = { 0 };

	/* The lock also tells of an older release's jails, but may hold on one host only. */
	if (project_lock_check(policy, err) < 0)
		return refuse_busy(err);
	running_settle(clock_ms());
	if (check_no_jail(policy, NULL, err) < 0)
		return err->errnum == EBUSY ? refuse_busy(err) : -1;
	/* Jobs come last, since a jail may submit one as it ends. */
	if (queue_prepare(policy, env, err) < 0 || queue_of_project(&queue, policy, err) < 0 ||
	    (!queue.n && queue_of_forced(&queue, policy, err) < 0))
		return -1;
	if (!queue.n)
		return 0;
	err_set(err, "job %s of this project has not ended", queue.v[0].id);
	refuse_busy(err);
	return queue.v[0].jail ? -1 : err_remedy(err, "wait for it, or end it with scancel");
}
