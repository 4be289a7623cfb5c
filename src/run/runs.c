#include "run/runs.h"

#include <errno.h>
#include <time.h>

#include "base/mem.h"
#include "base/text.h"
#include "policy/audit.h"
#include "run/project_lock.h"
#include "run/queue.h"

#define DAY_SECONDS 86400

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

	if (!jail || (search->jail && !streq(jail, search->jail)) || json_get_str(record, "job"))
		return true;
	if (streq(event, "start")) {
		run_free(run);
		run->jail = xstrdup(jail);
		run->host = xstrdup(json_get_str(record, "node") ?: "");
		run->command = xstrdup(json_get_str(record, "command") ?: "");
		run->profile = xstrdup(json_get_str(record, "profile"));
		run->started = audit_time(record);
		run->status = -1;
	} else if (streq(event, "end") && run->jail && streq(jail, run->jail)) {
		run->state = RUN_ENDED;
		run->ended = audit_time(record);
		run->status = (int)json_get_int(record, "status", -1);
		run->signal = (int)json_get_int(record, "signal", 0);
		str_replace(&run->reason, xstrdup(json_get_str(record, "reason")));
	}
	return true;
}

int runs_find(struct run *run, const struct policy *policy, const char *jail, struct err *err)
{
	/* The log may be long, and the run is most often a recent one. */
	static const int64_t days[] = { 1, 8, 64, INT32_MAX };
	struct search search = { run, jail };
	struct err ignored;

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
	if (run->state == RUN_RUNNING && project_lock_check(policy, &ignored) == 0)
		run->state = RUN_LOST;
	return 0;
}

int runs_check_idle(struct policy *policy, char *const *env, struct err *err)
{
	auto_queue struct queue queue = { 0 };

	if (project_lock_check(policy, err) == 0) {
		if (queue_prepare(policy, env, err) < 0 ||
		    queue_of_project(&queue, policy, err) < 0)
			return -1;
		if (!queue.n)
			return 0;
		err_set(err, "job %s of this project has not ended", queue.v[0].id);
	}
	err->errnum = EBUSY;
	return err_remedy(err, "wait for it, or end the project's jails and jobs with "
			       "`sjail --stop`");
}
