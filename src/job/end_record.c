#include "job/end_record.h"

#include <errno.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/spawn.h"
#include "base/text.h"
#include "policy/audit.h"

static int record(const struct policy *policy, struct json_object *fields, int status,
		  const struct err *cause, struct err *err)
{
	if (status < 0) {
		json_add_int(fields, "status", cause->status ? cause->status : EXIT_SJAIL);
		json_add_text(fields, "reason", cause->cause);
		if (cause->errnum == ECANCELED)
			json_add_bool(fields, "stopped", true);
	} else {
		json_add_int(fields, "status", status_to_exit(status));
		if (WIFSIGNALED(status))
			json_add_int(fields, "signal", WTERMSIG(status));
	}
	if (json_get_str(fields, "job"))
		return audit_write_job(policy, "end", fields, true, err);
	return audit_write_anyway(policy, "end", fields, err);
}

void end_record_jail(const struct policy *policy, int status, const struct err *cause)
{
	auto_json struct json_object *fields = json_object_new_object();
	struct err err = { 0 };

	if (record(policy, fields, status, cause, &err) < 0)
		err_report(STDERR_FILENO, "sjail: warning: the jail's end is not on record", &err);
}

void end_record_task(const struct policy *policy, char *const *env, bool batch, int status,
		     const struct err *cause)
{
	const char *rank = batch ? NULL : env_get(env, "SLURM_PROCID");
	auto_json struct json_object *fields = json_object_new_object();
	struct err ignored;
	mode_t mask;

	if (!policy->project_state || !policy->jail_id || policy->uid != getuid() || !getuid())
		return;
	/* The first task speaks for the others that succeed: a wide step has thousands. */
	if (status == 0 && rank && !streq(rank, "0"))
		return;
	json_add_text(fields, "job", env_get(env, "SLURM_JOB_ID"));
	json_add_text(fields, "step", batch ? "batch" : env_get(env, "SLURM_STEP_ID"));
	json_add_text(fields, "task", rank);
	/* The jail chose the job's umask. */
	mask = umask(022);
	record(policy, fields, status, cause, &ignored);
	umask(mask);
}
