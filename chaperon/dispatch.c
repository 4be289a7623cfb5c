#include "chaperon/dispatch.h"

#include <poll.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "base/stall_watchdog.h"
#include "base/text.h"
#include "chaperon/budget/budget.h"
#include "chaperon/call/record.h"
#include "chaperon/call/throttle.h"
#include "chaperon/query/missing_logs.h"
#include "chaperon/query/query.h"
#include "chaperon/slurm/cluster.h"
#include "chaperon/slurm/jobs.h"
#include "chaperon/submit/submit.h"
#include "policy/granted.h"
#include "shims/protocol.h"

#define REQUEST_TIMEOUT_MS 30000

struct command {
	const char *name;
	request_handler *handle;
	const char *refusal, *remedy;
};

static const struct command commands[] = {
	{ "sacct", .handle = handle_sacct },
	{ "sacctmgr", .handle = handle_sacctmgr },
	{ "salloc", .handle = handle_salloc },
	{ "sbatch", .handle = handle_sbatch },
	{ "scancel", .handle = handle_scancel },
	{ "scontrol", .handle = handle_scontrol },
	{ "sdiag", .handle = handle_sdiag },
	{ "seff", .handle = handle_seff },
	{ "sinfo", .handle = handle_sinfo },
	{ "sprio", .handle = handle_sprio },
	{ "squeue", .handle = handle_squeue },
	{ "srun", .handle = handle_srun },
	{ "sshare", .handle = handle_sshare },
	{ "sstat", .handle = handle_sstat },
	{ "sattach", .refusal = "it could attach to a step outside the sandbox",
	  .remedy = "read the step's output file, or use `srun --overlap --jobid=ID`" },
	{ "sbcast", .refusal = "Slurm would write the file outside the sandbox",
	  .remedy = "copy it in a step: `srun --ntasks-per-node=1 cp FILE /tmp`" },
	{ "scrontab", .refusal = "its jobs would run later, outside the sandbox",
	  .remedy = "have the job submit itself again with `sbatch --begin=TIME`" },
	{ "scrun", .refusal = "it would start a container outside the sandbox",
	  .remedy = "run the program with srun or sbatch" },
	{ "sreport", .refusal = "it reports on other people's use",
	  .remedy = "use sacct or sshare for your own" },
	{ "strigger", .refusal = "its program would run outside the sandbox",
	  .remedy = "use `sbatch --dependency=afterany:ID`" },
	{ "sview", .refusal = "it talks to Slurm directly", .remedy = "use squeue and sinfo" },
	{ "swait", .refusal = "it waits for steps of `srun --async`, which is refused too",
	  .remedy = "start the steps with `srun ... &`, and use the shell's `wait`" },
};

/* The grants are read afresh by each command that they could matter to. */
static int follow_grants(struct request *request, struct policy *fresh, struct err *err)
{
	static const char *const submitters[] = { "salloc", "sbatch", "srun", NULL };
	bool submits = text_matches(request->client, submitters);
	int found = 0;

	if (submits || streq(request->client, "scontrol") ||
	    request->policy->slurm.limits.requests_per_minute >= 0)
		found = granted_refresh(fresh, request->policy, submits, NULL, err);
	if (found > 0)
		request->policy = fresh;
	/* Nothing may keep a jail from cancelling its jobs. */
	if (found < 0 && !request_stops_work(request))
		return -1;
	*err = (struct err){ 0 };
	return 0;
}

static int handle(struct request *request, bool *over_rate, struct err *err)
{
	if (budget_request(request->policy, err) < 0) {
		int interrupted;

		*over_rate = true;
		if (!request_stops_work(request))
			return -1;
		interrupted = request_sleep(request, throttle_take_turn());
		if (interrupted)
			return interrupted;
		*err = (struct err){ 0 };
	}
	for (const struct command *command = commands; command < commands + ARRAY_LEN(commands);
	     command++) {
		if (!streq(command->name, request->client))
			continue;
		if (command->handle)
			return slurm_ready(err) < 0 ? -1 : command->handle(request, err);
		err_set(err, "%s is refused: %s", command->name, command->refusal);
		return err_remedy(err, "%s", command->remedy);
	}
	err_set(err, "%s is refused: sjail does not know this Slurm command", request->client);
	return err_remedy(err, "call the shim by the name of a Slurm command, such as sbatch");
}

void dispatch_turn_away(int socket, const char *message)
{
	auto_buf struct buf body = { 0 };

	wire_put_int(&body, EXITED(1));
	wire_put_str(&body, message);
	wire_send(socket, SHIM_EXIT, &body, NULL, 0);
}

static void send_failure(int socket, const struct err *reported)
{
	(void)reported;
	wire_send_int(socket, SHIM_EXIT, EXITED(1));
}

static void watch_for_stall(const struct request *request, const char *prefix)
{
	stall_watchdog_start(&(struct stall_watch){ .fd = request->stdio[2],
						    .prefix = prefix,
						    .remedy = STALL_REMEDY,
						    .give_up_seconds = STALL_SECONDS,
						    .before_exit = send_failure,
						    .socket = request->socket });
}

void dispatch(const struct policy *policy, int socket)
{
	static struct policy granted; /* a bounded call needs it as long as the process lasts */
	__attribute__((cleanup(request_free))) struct request request = { .policy = policy,
									  .socket = socket };
	auto_frame struct frame frame = { 0 };
	auto_free char *prefix = NULL;
	struct err err = { 0 };
	bool over_rate = false;
	int status = wire_receive(socket, &frame, REQUEST_TIMEOUT_MS, &err);

	if (status == 0)
		return;
	if (status < 0 || request_parse(&request, &frame, &err) < 0) {
		dispatch_turn_away(socket, err.cause);
		return;
	}
	frame_free(&frame);
	prefix = xasprintf("%s: sjail", request.client);
	watch_for_stall(&request, prefix);
	status = follow_grants(&request, &granted, &err) < 0 ? -1 :
							       handle(&request, &over_rate, &err);
	record_end(&request, status, over_rate, &err);
	if (status >= 0) {
		missing_logs_tell(&request, status);
		submit_complete_logs(&request);
	}
	if (status < 0) {
		/* A client that was killed says nothing. */
		if (fd_wait(socket, POLLHUP, 0) == 0)
			err_report(request.stdio[2], prefix, &err);
		status = EXITED(err.status ? err.status : 1);
	}
	stall_watchdog_stop();
	/* A reader of the shim's output must not wait for this process. */
	for (size_t i = 0; i < ARRAY_LEN(request.stdio); i++)
		fd_release(&request.stdio[i]);
	wire_send_int(socket, SHIM_EXIT, status);
	if (streq(request.client, "sbatch") || streq(request.client, "srun"))
		scope_tidy(policy);
}
