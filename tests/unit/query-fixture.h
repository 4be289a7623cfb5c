/*
 * For the unit tests and fuzzers of chaperon/query: a fixed queue in place of slurmctld, and in
 * place of each real client, a check of what must hold of its command line.
 */
#pragma once

#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "base/mem.h"
#include "base/text.h"
#include "chaperon/query/options.h"
#include "chaperon/query/query.h"
#include "chaperon/slurm/cluster.h"

#define REQUIRE(condition, subject)                                                 \
	do {                                                                        \
		if (!(condition)) {                                                 \
			(void)fprintf(stderr, "not %s: %s\n", #condition, subject); \
			abort();                                                    \
		}                                                                   \
	} while (0)

#define UID 1000
#define STATE "/nonexistent/state"
#define ENTRY STATE "/projects/p/jobs/20260101/0123456789ab-0123456789abcdef"
#define OTHER_ENTRY STATE "/projects/q/jobs/20260101/0123456789ab-0123456789abcdef"
#define IS_HIDDEN(id) ((id) >= 6 && (id) <= 8)

static const struct policy fixture_policy = {
	.uid = UID,
	.user = "alice",
	.jail_id = "0123456789ab",
	.state_dir = STATE,
	.project_state = STATE "/projects/p",
	.slurm.limits = { .nodes = -1,
			  .cpus = -1,
			  .gpus = -1,
			  .memory_mb = -1,
			  .time_minutes = -1,
			  .array_size = -1,
			  .queued_jobs = -1,
			  .cpu_hours_per_day = -1,
			  .gpu_hours_per_day = -1,
			  .per_user = { -1, -1, -1 },
			  .requests_per_minute = -1 },
};

#define JOB(id, uid, dir) .job_id = (id), .user_id = (uid), .work_dir = (dir), .name = "job"

static job_info_t fixture_queue[] = {
	{ JOB(1, UID, ENTRY), .priority = 1 },
	{ JOB(2, UID, ENTRY), .array_job_id = 2, .array_task_id = NO_VAL,
	  .array_task_str = "2-9%2" },
	{ JOB(3, UID, ENTRY), .array_job_id = 2, .array_task_id = 1, .job_state = JOB_RUNNING },
	{ JOB(4, UID, ENTRY), .het_job_id = 4 },
	{ JOB(5, UID, ENTRY), .het_job_id = 4, .het_job_offset = 1 },
	{ JOB(6, UID, "/home/alice") },
	{ JOB(7, UID, OTHER_ENTRY) },
	{ JOB(8, UID + 1, ENTRY) },
};

/* The arguments of the latest real client, with a space before each. */
static struct buf fixture_call;

int slurm_ready(struct err *err)
{
	(void)err;
	return 0;
}

const char *site_cluster_name(void)
{
	return "home";
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): they differ by release. */
int slurm_load_job_user(job_info_msg_t **message, uint32_t uid, uint16_t flags)
{
	static job_info_msg_t all = { .record_count = ARRAY_LEN(fixture_queue),
				      .job_array = fixture_queue };

	(void)uid;
	(void)flags;
	*message = &all;
	return 0;
}

#if SLURM_RELEASE < 2605
int slurm_load_job(job_info_msg_t **message, uint32_t id, uint16_t flags)
#else
int(slurm_load_job)(job_info_msg_t **message, slurm_step_id_t id, uint16_t flags)
#endif
{
	(void)id;
	return slurm_load_job_user(message, UID, flags);
}

void slurm_free_job_info_msg(job_info_msg_t *message)
{
	(void)message;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* As the clients read a list of ids: split anywhere, and with offsets added. */
static inline void require_in_scope(const char *list)
{
	auto_strv struct strv ids = { 0 };

	strv_split(&ids, list, ", ");
	REQUIRE(ids.n, list);
	strv_each(id, &ids) {
		char *rest;
		uint32_t number = (uint32_t)strtoul(*id, &rest, 10);

		REQUIRE(number && !IS_HIDDEN(number), list);
		if (*rest == '+')
			REQUIRE(!IS_HIDDEN(number + strtoul(rest, NULL, 10)), list);
	}
}

static inline void require_harmless(const struct client_call *call)
{
	static const char *const take_ids[] = { "hold",	    "holdu", "uhold", "release", "requeue*",
						"wait_job", "jobs",  "steps", NULL };
	static const char *const never[] = { "--file*",	    "--batch-script", "--env-vars",
					     "--uid*",	    "--nodelist=*/*", "--iterate*",
					     "--cluster=*", "--allusers",     NULL };
	static const char *const limiting[] = {
		"--jobs=*",  "--[fF]ormat=*<*>*", "--json*",
		"--help*",   "--usage",		  "--version",
		"--autoco*", "--weights",	  "--format=UID%10,WorkDir%-*",
		NULL
	};
	static const char *const variables[] = { "S[ACIPQ]*", "SLURM_TIME_FORMAT=*",
						 "TZ=*",      "SLURM_BITSTR_LEN=*",
						 "COLUMNS=*", NULL };
	bool ids_follow = streq(call->name, "scancel"), limited = false;

	strv_each(entry, &call->env)
		REQUIRE(text_matches(*entry, variables), *entry);
	strv_each(arg, &call->args) {
		bool is_id = ids_follow && **arg >= '0' && **arg <= '9';

		if (streq(*arg, "--") && (!arg[1] || !text_matches(arg[1], take_ids)) &&
		    !(arg[1] && arg[2] && text_matches(arg[2], take_ids) &&
		      streq(arg[1], "show")) &&
		    !(arg[1] && streq(arg[1], "update")))
			break;
		REQUIRE(!text_matches(*arg, never), *arg);
		if (is_id)
			require_in_scope(*arg);
		else if (starts_with(*arg, "--jobs=") || starts_with(*arg, "JobId="))
			require_in_scope(strchr(*arg, '=') + 1);
		ids_follow |= streq(*arg, "--");
		limited |= is_id || text_matches(*arg, limiting);
	}
	if (streq(call->name, "scancel") || streq(call->name, "squeue") ||
	    streq(call->name, "sacct") || streq(call->name, "sstat"))
		REQUIRE(limited, call->name);
}

int client_run(struct request *request, const struct client_call *call, struct err *err)
{
	(void)request;
	(void)err;
	require_harmless(call);
	buf_free(&fixture_call);
	strv_each(arg, &call->args)
		buf_addf(&fixture_call, " %s", *arg);
	return 0;
}

int client_capture(struct request *request, const struct client_call *call, struct buf *out,
		   struct err *err)
{
	(void)request;
	(void)call;
	(void)out;
	(void)err;
	return 0;
}

void client_call_free(struct client_call *call)
{
	strv_free(&call->args);
	strv_free(&call->env);
}

int request_read_file(struct request *request, const char *path, struct buf *out, size_t limit,
		      struct err *err)
{
	(void)request;
	(void)path;
	(void)limit;
	(void)err;
	buf_add_str(out, "node1\n");
	return 0;
}

int request_open(struct request *request, const char *path, int flags, struct err *err)
{
	(void)request;
	(void)flags;
	errno = EROFS;
	return err_errno(err, "cannot open %s", path);
}

void request_printf(struct request *request, int stream, const char *format, ...)
{
	(void)request;
	(void)stream;
	(void)format;
}

int request_sleep(struct request *request, int ms)
{
	(void)request;
	(void)ms;
	return SIGINT;
}

static const struct fixture_client {
	const char *name;
	request_handler *handle;
} fixture_clients[] = {
	{ "squeue", handle_squeue },	 { "scancel", handle_scancel },
	{ "scontrol", handle_scontrol }, { "sacct", handle_sacct },
	{ "sacctmgr", handle_sacctmgr }, { "sinfo", handle_sinfo },
	{ "sstat", handle_sstat },	 { "sprio", handle_sprio },
	{ "sshare", handle_sshare },	 { "sdiag", handle_sdiag },
	{ "seff", handle_seff },
};

/* Serves one request. Of @words, those that look like NAME=value and start with "S" are variables.
 */
static inline int fixture_serve(const struct fixture_client *client, char *const *words,
				struct err *err)
{
	struct request request = { .policy = &fixture_policy,
				   .client = (char *)client->name,
				   .stdio = { -1, -1, -1 },
				   .audit = json_object_new_object() };
	int status;

	for (; *words; words++) {
		size_t name = strspn(*words, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_2");

		strv_push(**words == 'S' && (*words)[name] == '=' ? &request.env : &request.args,
			  *words);
	}
	buf_free(&fixture_call);
	status = client->handle(&request, err);
	strv_free(&request.args);
	strv_free(&request.env);
	json_object_put(request.audit);
	return status;
}
