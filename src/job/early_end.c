/*
 * Runs outside. It reads only fields of Slurm's that no jail chooses, and files in the ledger. The
 * words in those may quote the jail, so callers escape them.
 */
#include "job/early_end.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "job/ledger.h"
#include "policy/clients.h"
#include "policy/state_place.h"

#define WORDS_BYTES_MAX 4096
#define ACCOUNTING_BYTES_MAX (64 << 20)
#define ACCOUNTING_TIMEOUT_MS 10000
#define ACCOUNTING_QUERY                                                           \
	"sacct --noheader --parsable2 --allocations --state=FAILED --endtime=now " \
	"--starttime=now-7days --format=JobIDRaw,JobID,ExitCode,Start,WorkDir"

void early_ends_free(struct early_ends *ends)
{
	for (size_t i = 0; i < ends->n; i++) {
		free(ends->v[i].entry);
		free(ends->v[i].name);
	}
	free(ends->v);
	*ends = (struct early_ends){ 0 };
}

static bool failed_to_open(int status)
{
	return WIFSIGNALED(status) && WTERMSIG(status) == EARLY_END_SIGNAL;
}

void early_ends_add(struct early_ends *ends, const struct policy *policy,
		    const struct early_end *job)
{
	struct early_end *copy;

	if ((!failed_to_open(job->status) && status_to_exit(job->status) != EXIT_SJAIL) ||
	    ledger_owner(policy, job->entry) < OWNER_PROJECT)
		return;
	copy = ARRAY_PUSH(ends->v, ends->n);
	*copy = *job;
	copy->entry = xstrdup(job->entry);
	copy->name = xstrdup(job->name);
}

/* The number that @text starts with, and the one after @separator; 0 if there is none. */
static uint32_t split_pair(const char *text, char separator, uint32_t *second)
{
	const char *rest = strchr(text, separator);

	*second = rest ? (uint32_t)strtoul(rest + 1, NULL, 10) : 0;
	return rest ? (uint32_t)strtoul(text, NULL, 10) : 0;
}

static void add_row(struct early_ends *ends, const struct policy *policy, const char *row)
{
	auto_strv struct strv cells = { 0 };
	struct early_end job = { 0 };
	unsigned long long id, start;
	uint32_t code, signal;

	strv_split(&cells, row, "|");
	if (cells.n != 5 || !text_to_uint(cells.v[0], UINT32_MAX, &id) ||
	    !text_to_uint(cells.v[3], INT64_MAX, &start))
		return;
	code = split_pair(cells.v[2], ':', &signal);
	job.id = (uint32_t)id;
	job.array_id = split_pair(cells.v[1], '_', &job.array_task);
	job.status = (int)W_EXITCODE(code & 0xff, signal & 0x7f);
	job.start = (int64_t)start;
	job.entry = cells.v[4];
	early_ends_add(ends, policy, &job);
}

void early_ends_ask_accounting(struct early_ends *ends, const struct policy *policy)
{
	auto_free char *path = clients_real_path(policy, "sacct");
	auto_strv struct strv argv = { 0 }, env = { 0 }, rows = { 0 };
	auto_buf struct buf out = { 0 };
	struct err ignored;

	strv_split(&argv, ACCOUNTING_QUERY, " ");
	strv_pushf(&argv, "--user=%u", policy->uid);
	strv_extend(&env, policy->slurm.env.v);
	env_set(&env, "PATH", "/usr/bin:/bin");
	env_set(&env, "SLURM_TIME_FORMAT", "%s");
	if (spawn_capture(&(struct spawn){ .path = path, .argv = argv.v, .env = env.v }, &out,
			  ACCOUNTING_BYTES_MAX, ACCOUNTING_TIMEOUT_MS, &ignored) != 0)
		return;
	strv_split(&rows, buf_str(&out), "\n");
	strv_each(row, &rows)
		add_row(ends, policy, *row);
}

static char *file_path(const struct early_end *job, const char *stem)
{
	return xasprintf("%s/%s.%u", job->entry, stem, job->id);
}

static bool has_file(const struct early_end *job, const char *stem)
{
	auto_free char *path = file_path(job, stem);

	return access(path, F_OK) == 0;
}

bool early_end_is_silent(const struct early_end *job)
{
	return failed_to_open(job->status) && !has_file(job, "out");
}

static void add_file(struct buf *out, const struct early_end *job, const char *stem)
{
	auto_free char *path = file_path(job, stem);
	auto_fd int fd = file_open_nolinks(AT_FDCWD, path, O_RDONLY | O_NONBLOCK, 0);
	ssize_t got = fd < 0 ? -1 : read(fd, buf_reserve(out, WORDS_BYTES_MAX), WORDS_BYTES_MAX);

	if (got > 0)
		buf_commit(out, (size_t)got);
}

bool early_end_was_own_exit(const struct early_end *job)
{
	auto_buf struct buf words = { 0 };

	add_file(&words, job, "out");
	add_file(&words, job, "err");
	return !failed_to_open(job->status) && !words.len;
}

int early_end_words(const struct early_end *job, const struct policy *policy, struct buf *out,
		    struct err *err)
{
	auto_free char *record = path_join(job->entry, LEDGER_RECORD);

	add_file(out, job, "out");
	add_file(out, job, "err");
	if (out->len)
		return 0;
	if (access(record, F_OK) < 0) {
		err_set(err, "job %u did not run: its entry in %s was removed while it waited",
			job->id, policy->state_dir);
		return err_remedy(err, "submit it again, and keep the state while jobs are queued");
	}
	err_set(err,
		"job %u did not run: its node could not write in %s, which is full, or is "
		"read-only or absent there",
		job->id, policy->state_dir);
	return state_advise_move(policy, err);
}

bool early_end_was_told(const struct early_end *job)
{
	return has_file(job, "told");
}

void early_end_mark_told(const struct early_end *job)
{
	auto_free char *path = file_path(job, "told");

	/* If this fails, the user hears it again. */
	if (file_make_dirs(job->entry, 0700) == 0)
		file_replace(AT_FDCWD, path, "", 0, 0600);
}
