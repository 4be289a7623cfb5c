/*
 * Runs outside. A log's name is the jail's choice, so the shim opens it, inside, and only a regular
 * file is written. The jail learns nothing that the job's own log would not have held.
 */
#include "chaperon/query/missing_logs.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <time.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "chaperon/call/throttle.h"
#include "chaperon/slurm/failed_jobs.h"
#include "chaperon/slurm/libslurm.h"
#include "job/early_end.h"
#include "job/pattern.h"
#include "policy/audit.h"

#define SHOWN_MAX 3	      /* on stderr, for one request */
#define ACCOUNTING_SECONDS 60 /* between questions; the controller remembers jobs for longer */
#define LONG_QUEUE 200	      /* records */
#define LONG_QUEUE_SECONDS 3600

/* Where the job's errors were to go, in the jail; NULL if that cannot be told. */
static char *log_path(const struct policy *policy, const struct early_end *job)
{
	__attribute__((cleanup(ledger_record_free))) struct ledger_record record = { 0 };
	auto_strv struct strv env = { 0 };
	auto_free char *name = NULL;
	struct err ignored = { 0 };
	const char *pattern;

	if (ledger_read(job->entry, &record, &ignored) < 0 || !record.work_dir || !record.client ||
	    !streq(record.client, "sbatch"))
		return NULL;
	pattern = record.std_err ? record.std_err : record.std_out;
	if (!pattern)
		pattern = job->array_id ? "slurm-%A_%a.out" : "slurm-%j.out";
	if (pattern_uses(pattern, job->name ? "NrS" : "NrSx"))
		return NULL;
	env_setf(&env, "SLURM_JOB_ID", "%u", job->id);
	env_set(&env, "SLURM_JOB_USER", policy->user);
	env_set(&env, "SLURM_JOB_NAME", job->name ? job->name : "");
	if (job->array_id) {
		env_setf(&env, "SLURM_ARRAY_JOB_ID", "%u", job->array_id);
		env_setf(&env, "SLURM_ARRAY_TASK_ID", "%u", job->array_task);
	}
	name = pattern_file_name(pattern, env.v, true, SLURM_RELEASE);
	return path_join(record.work_dir, name);
}

/* Returns false if the job seems to have had its log. Else *@fd is that, or -1. */
static bool open_missing_log(struct request *request, const struct early_end *job, int *fd)
{
	const int flags = O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY;
	auto_free char *path = log_path(request->policy, job);
	bool silent = early_end_is_silent(job);
	struct err err = { 0 };
	struct stat st;

	if (!path)
		return silent;
	*fd = request_open(request, path, flags, &err);
	if (*fd < 0) {
		*fd = request_open(request, path, flags | O_CREAT | O_EXCL, &err);
		return true;
	}
	if (fstat(*fd, &st) == 0 && S_ISREG(st.st_mode))
		return silent || st.st_mtime < job->start;
	fd_release(fd);
	return silent;
}

static void write_cause(int fd, const struct early_end *job, const struct buf *words,
			const struct err *cause)
{
	auto_strv struct strv lines = { 0 };
	auto_buf struct buf out = { 0 };

	if (!words->len) {
		err_report(fd, "sjail", cause);
		return;
	}
	buf_addf(&out, "sjail: job %u ended before it could open its log:\n", job->id);
	strv_split(&lines, buf_str(words), "\n");
	strv_each(line, &lines) {
		text_escape(&out, *line);
		buf_add_char(&out, '\n');
	}
	(void)fd_write_all(fd, out.data, out.len);
}

/* sjail-enter never ran, so nothing else records this end. */
static void record_end(const struct policy *policy, const struct early_end *job,
		       const struct err *cause)
{
	auto_json struct json_object *fields = json_object_new_object();
	auto_free char *id = xasprintf("%u", job->id);
	struct err ignored;

	json_add_text(fields, "job", id);
	json_add_str(fields, "step", "batch");
	json_add_int(fields, "status", status_to_exit(job->status));
	json_add_text(fields, "reason", cause->cause);
	json_add_text(fields, "fix", cause->remedy);
	audit_write_anyway(policy, "end", fields, &ignored);
}

/* Returns whether the job's log was missing. */
static bool tell(struct request *request, const struct early_end *job, bool show)
{
	auto_buf struct buf words = { 0 };
	struct err cause = { 0 };
	auto_fd int log = -1;
	struct stat st;

	if (early_end_was_own_exit(job) || !open_missing_log(request, job, &log))
		return false;
	if (early_end_words(job, request->policy, &words, &cause) < 0)
		record_end(request->policy, job, &cause);
	if (log >= 0 && fstat(log, &st) == 0 && S_ISREG(st.st_mode))
		write_cause(log, job, &words, &cause);
	if (show)
		write_cause(request->stdio[STDERR_FILENO], job, &words, &cause);
	return true;
}

static bool accounting_is_due(const struct policy *policy)
{
	auto_free char *stamp = path_join(policy->project_state, "accounting-asked");
	struct stat st;

	if (stat(stamp, &st) == 0 && llabs(time(NULL) - st.st_mtime) < ACCOUNTING_SECONDS)
		return false;
	file_replace(AT_FDCWD, stamp, "", 0, 0600);
	return true;
}

/* Not every command that reports on jobs has loaded them. */
static void look_further(struct request *request, int status)
{
	bool history = streq(request->client, "sacct") || streq(request->client, "seff");
	bool waited = streq(request->client, "sbatch") && status > 0 &&
		      json_get_str(request->audit, "job");
	auto_jobs struct jobs jobs = { 0 };
	struct err ignored;
	bool reports = history || streq(request->client, "squeue");
	auto_free char *stamp = path_join(request->policy->project_state, "long-queue");
	struct stat st;
	/* A long queue is not loaded for this alone: accounting gives just the failed jobs. */
	bool is_long = reports && stat(stamp, &st) == 0 &&
		       llabs(time(NULL) - st.st_mtime) < LONG_QUEUE_SECONDS;

	if (waited || (reports && !is_long && !failed_jobs_known() && throttle_admit_lookup()))
		jobs_load_project(&jobs, request->policy, NULL, &ignored);
	if (jobs.message_count && jobs.messages[0]->record_count > LONG_QUEUE)
		file_replace(AT_FDCWD, stamp, "", 0, 0600);
	if ((history || is_long) && status == 0 && accounting_is_due(request->policy))
		early_ends_ask_accounting(failed_jobs(), request->policy);
}

void missing_logs_tell(struct request *request, int status)
{
	struct early_ends *noted = failed_jobs();
	size_t count = 0;

	look_further(request, status);
	for (size_t i = 0; i < noted->n && fd_wait(request->socket, POLLHUP, 0) == 0; i++) {
		const struct early_end *job = &noted->v[i];

		if (!scope_has(request->policy, request->policy->uid, job->entry) ||
		    early_end_was_told(job))
			continue;
		count += tell(request, job, count < SHOWN_MAX);
		early_end_mark_told(job);
	}
	if (count > SHOWN_MAX)
		request_printf(request, STDERR_FILENO,
			       "sjail: %zu more jobs ended so early; see their logs\n",
			       count - SHOWN_MAX);
	early_ends_free(noted);
}
