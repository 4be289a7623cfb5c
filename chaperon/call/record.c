#include "chaperon/call/record.h"

#include <stdlib.h>

#include "base/spawn.h"
#include "base/stall_watchdog.h"
#include "base/text.h"
#include "chaperon/call/throttle.h"
#include "policy/audit.h"

#define AUDIT_ARGS_MAX 2048 /* bytes */

/* Neither a limit nor a full disk may keep the user from stopping work. */
bool request_stops_work(const struct request *request)
{
	return streq(request->client, "scancel");
}

/* Takes @fields. Adds what the handler noted. */
static int record(struct request *request, const char *event, struct json_object *fields,
		  struct err *err)
{
	auto_json struct json_object *owned = fields;

	json_add_text(owned, "command", request->client);
	json_object_object_foreach(request->audit, key, value)
		json_object_object_add(owned, key, json_object_get(value));
	request->audited = true;
	if (getenv("SLURM_JOB_ID"))
		return audit_write_job(request->policy, event, owned, request_stops_work(request),
				       err);
	if (request_stops_work(request))
		return audit_write_anyway(request->policy, event, owned, err);
	return audit_write(request->policy, event, owned, err);
}

/* The user's own arguments can hold scripts and variables' values; the rebuilt ones cannot. */
int record_allowed(struct request *request, const struct client_call *call, struct err *err)
{
	struct json_object *fields;
	auto_buf struct buf args = { 0 };

	if (request->audited)
		return 0;
	strv_each(arg, &call->args) {
		if (args.len + strlen(*arg) > AUDIT_ARGS_MAX)
			break;
		if (args.len)
			buf_add_char(&args, ' ');
		text_shell_quote(&args, *arg);
	}
	fields = json_object_new_object();
	json_add_text(fields, "verdict", "allowed");
	json_add_text(fields, "args", buf_str(&args));
	if (record(request, "request", fields, err) < 0) {
		if (!request_stops_work(request))
			return -1;
		err_report(request->stdio[2], "scancel: sjail: warning: not on record", err);
	}
	/* Once a job may exist, giving up would leave it running and the user told that it failed.
	 */
	if (text_matches(request->client, (const char *[]){ "salloc", "sbatch", "srun", NULL }))
		stall_watchdog_stop();
	json_object_put(request->audit);
	request->audit = json_object_new_object();
	return 0;
}

void record_end(struct request *request, int status, bool over_rate, const struct err *cause)
{
	bool first = !request->audited;
	struct json_object *fields;
	struct err err;

	if (!first && status >= 0 && json_object_object_length(request->audit) == 0)
		return;
	if (first && status < 0 && !throttle_admit_refusal(request->policy, over_rate))
		return;
	fields = json_object_new_object();
	if (first)
		json_add_text(fields, "verdict", status < 0 ? "refused" : "allowed");
	if (status >= 0)
		json_add_int(fields, "status", status_to_exit(status));
	else /* Slurm's words quote the input, which may be a line of a script. */
		json_add_text(fields, "reason",
			      cause->verbatim ? "invalid for Slurm" : cause->cause);
	record(request, first ? "request" : "result", fields, &err);
}
