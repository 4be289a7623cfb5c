#include "chaperon/budget/usage.h"

#include <sys/param.h>
#include <sys/wait.h>
#include <time.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "chaperon/budget/amount.h"
#include "chaperon/budget/limits.h"
#include "chaperon/call/history.h"
#include "chaperon/slurm/ids.h"

#define ENDED_STATES "BF,CA,CD,DL,F,NF,OOM,PR,RQ,RS,TO"
#define RECENT_SECONDS 5
#define ENTRY_DEPTH 5 /* projects/ID/jobs/DAY/NAME */

enum field {
	FIELD_RAW_ID,
	FIELD_ID,
	FIELD_WORK_DIR,
	FIELD_SUBMIT,
	FIELD_START,
	FIELD_END,
	FIELD_TRES,
	FIELD_COUNT,
};

struct reckoning {
	struct usage *usage;
	struct book *book;
	int64_t now, midnight;
};

void usage_add(struct usage *usage, int64_t runs, int64_t cpus, int64_t gpus, int64_t seconds)
{
	int64_t span = amount_times(runs, MAX(seconds, 0));

	usage->cpu_seconds = amount_add(usage->cpu_seconds, amount_times(cpus, span));
	usage->gpu_seconds = amount_add(usage->gpu_seconds, amount_times(gpus, span));
}

/* A site need not account for GPUs. */
static int64_t gpus_in(const char *tres, const struct booking *booking)
{
	int64_t gpus = amount_tres(tres, "gres/gpu");

	if (gpus >= 0)
		return gpus;
	return booking ? booking->gpus : 0;
}

static bool is_pending(const job_info_t *job)
{
	return (job->job_state & JOB_STATE_BASE) == JOB_PENDING;
}

void usage_of_run(struct booking *run, const job_info_t *job, const struct book *book)
{
	const struct booking *booking = book_find(book, job->work_dir);

	run->cpus = job->num_cpus;
	run->gpus = gpus_in(is_pending(job) ? job->tres_req_str : job->tres_alloc_str, booking);
	/* Only a jail without a budget can have sent a job with no limit. */
	run->seconds = job->time_limit < NO_VAL ? (int64_t)job->time_limit * 60 : DAY_SECONDS;
	if (booking && is_pending(job)) {
		run->cpus = MAX(run->cpus, booking->cpus);
		run->gpus = MAX(run->gpus, booking->gpus);
	}
}

/* A user's budget binds jailed jobs wherever their state directory is. */
static bool is_in_book(const struct book *book, const struct policy *policy, const char *work_dir)
{
	auto_free char *state_dir = xstrdup(work_dir);

	if (!book->per_user)
		return ledger_owner(policy, work_dir) >= OWNER_PROJECT;
	if (!work_dir || work_dir[0] != '/')
		return false;
	for (int i = 0; i < ENTRY_DEPTH; i++)
		str_replace(&state_dir, path_parent(state_dir));
	return ledger_entry_length(&(struct policy){ .state_dir = state_dir }, work_dir,
				   strlen(work_dir)) > 0;
}

/* Notes that Slurm knows of @count of an entry's runs, and returns its booking or NULL. */
static struct booking *recognise(struct reckoning *sum, const char *entry, int64_t count)
{
	struct booking *booking = book_find(sum->book, entry);

	if (booking) {
		booking->unseen = false;
		booking->known += count;
	}
	return booking;
}

static void add_ended(struct reckoning *sum, const char *entry, int64_t count, const char *tres,
		      int64_t start, int64_t end)
{
	struct booking *booking = recognise(sum, entry, end < sum->midnight ? 0 : count);
	int64_t seconds = start > 0 ? end - MAX(start, sum->midnight) : 0;
	int64_t cpus = amount_tres(tres, "cpu");

	if (cpus < 0)
		return; /* it never ran */
	usage_add(sum->usage, 1, cpus, gpus_in(tres, booking), seconds);
	if (booking)
		booking->longest = MAX(booking->longest, seconds);
}

static void add_queued(struct reckoning *sum, const job_info_t *job)
{
	int64_t count = job_task_count(job);
	struct booking *booking, run;

	if (!job_is_active(job)) {
		add_ended(sum, job->work_dir, count, job->tres_alloc_str, job->start_time,
			  job->end_time);
		return;
	}
	booking = recognise(sum, job->work_dir, count);
	if (booking)
		booking->active += count;
	usage_of_run(&run, job, sum->book);
	if (!is_pending(job)) {
		int64_t end = job->start_time + run.seconds;

		/* A suspension moves the end. */
		if (job->suspend_time)
			end = sum->now + run.seconds;
		run.seconds = MAX(end, sum->now) - MAX(job->start_time, sum->midnight);
	}
	sum->usage->queued += count;
	usage_add(sum->usage, count, run.cpus, run.gpus, run.seconds);
}

static int64_t number_in(const char *text)
{
	unsigned long long value;

	return text_to_uint(text + (*text == '\n'), AMOUNT_MAX, &value) ? (int64_t)value : 0;
}

static void add_accounted(struct reckoning *sum, const struct jobs *queue, char *const *fields)
{
	const job_info_t *job = jobs_find(queue, (uint32_t)number_in(fields[FIELD_RAW_ID]));
	const char *tasks = strchr(fields[FIELD_ID], '[');
	int64_t count = tasks ? task_list_count(tasks) : 1;
	int64_t end = number_in(fields[FIELD_END]);

	if (!end || !is_in_book(sum->book, queue->policy, fields[FIELD_WORK_DIR]))
		return;
	/* The queue has only a job's latest run. A requeue gives it a later time of submission. */
	if (job && job->work_dir && streq(job->work_dir, fields[FIELD_WORK_DIR]) &&
	    number_in(fields[FIELD_SUBMIT]) >= job->submit_time)
		return;
	add_ended(sum, fields[FIELD_WORK_DIR], MAX(count, 1), fields[FIELD_TRES],
		  number_in(fields[FIELD_START]), end);
}

/* Slurm keeps a job for MinJobAge after its end, or for ever if that is 0. */
static bool would_be_in_queue(const struct booking *booking, int64_t now)
{
	return !slurm_conf.min_job_age || now - booking->time < slurm_conf.min_job_age;
}

static void add_booked(struct reckoning *sum, struct booking *booking)
{
	if (booking->unseen && book_is_under_way(sum->book, booking)) {
		sum->usage->queued += booking->runs;
	} else if (!booking->seconds || (booking->unseen && would_be_in_queue(booking, sum->now))) {
		booking->runs = 0;
	} else if (booking->time < sum->midnight) {
		/* The runs that Slurm does not show were charged to an earlier day. */
		booking->runs = booking->known;
		booking->time = sum->now;
	} else if (booking->known >= booking->runs && !booking->active) {
		booking->seconds = booking->longest;
	}
	usage_add(sum->usage, MAX(booking->runs - booking->known, 0), booking->cpus, booking->gpus,
		  booking->seconds);
}

void usage_reckon(struct usage *usage, struct book *book, const struct jobs *queue,
		  const struct strv *ended, int64_t now)
{
	struct reckoning sum = { usage, book, now, now - now % DAY_SECONDS };

	*usage = (struct usage){ 0 };
	for (size_t i = 0; i < queue->n; i++)
		if (is_in_book(book, queue->policy, queue->v[i]->work_dir))
			add_queued(&sum, queue->v[i]);
	for (size_t i = 0; i + FIELD_COUNT <= ended->n; i += FIELD_COUNT)
		add_accounted(&sum, queue, ended->v + i);
	for (size_t i = 0; i < book->n; i++)
		add_booked(&sum, &book->v[i]);
}

int books_open(struct books *books, const struct policy *policy, struct err *err)
{
	/* Always in this order, so that two submissions cannot each wait for the other. */
	static const bool per_user[BOOKS_MAX] = { true, false };

	for (size_t i = 0; i < BOOKS_MAX; i++) {
		if (!limits_use_book(policy, per_user[i]))
			continue;
		books->v[books->n] = BOOK_CLOSED;
		if (book_open(&books->v[books->n++], policy, per_user[i], err) < 0)
			return -1;
	}
	return 0;
}

int books_save(const struct books *books, struct err *err)
{
	for (size_t i = 0; i < books->n; i++)
		if (book_save(&books->v[i], err) < 0)
			return -1;
	return 0;
}

void books_close(struct books *books)
{
	while (books->n)
		book_close(&books->v[--books->n]);
}

static int reckon_now(struct books *books, const struct policy *policy, const struct strv *ended,
		      struct err *err)
{
	struct policy unscoped = *policy; /* borrows its strings */
	auto_jobs struct jobs queue = { 0 };

	unscoped.slurm.scope = SCOPE_USER;
	if (jobs_load(&queue, &unscoped, NULL, 0, err) < 0)
		return err_remedy(err, "try again when squeue works; slurm.limits needs the queue");
	for (size_t i = 0; i < books->n; i++)
		usage_reckon(&books->used[i], &books->v[i], &queue, ended, time(NULL));
	return 0;
}

int usage_refresh(struct books *books, const struct policy *policy, struct err *err)
{
	const struct strv none = { 0 };

	return reckon_now(books, policy, &none, err);
}

/* Without accounting, or while it is down, nothing is given back. That is no error. */
static int fetch_ended(struct request *request, struct strv *ended, struct err *err)
{
	__attribute__((cleanup(client_call_free))) struct client_call call = { 0 };
	auto_buf struct buf complaints = { 0 };
	int status;

	strv_split(&call.env, "TZ=UTC0 SLURM_TIME_FORMAT=%s SLURM_BITSTR_LEN=0", " ");
	strv_split(&call.args,
		   "--local --duplicates --starttime=today --endtime=now+60 --state=" ENDED_STATES,
		   " ");
	strv_pushf(&call.args, "--user=%u", request->policy->uid);
	status = history_fetch(request, &call, USAGE_FIELDS, ended, &complaints, err);
	if (status > 0 && WIFSIGNALED(status))
		return err_set(err, "interrupted while checking slurm.limits");
	return status < 0 ? -1 : 0;
}

int usage_load(struct books *books, struct request *request, struct err *err)
{
	auto_strv struct strv ended = { 0 };

	/* Before the lock, since it is slow. A run that it misses counts in full. */
	if (limits_count_hours(request->policy) && fetch_ended(request, &ended, err) < 0)
		return -1;
	if (books_open(books, request->policy, err) < 0)
		return -1;
	for (size_t i = 0; i < books->n; i++) {
		struct book *book = &books->v[i];

		/* The old sum goes before the file returns, in case this one is never saved. */
		if (book->recent.time && !book_sum_holds(book)) {
			book->recent.time = 0;
			if (book_save(book, err) < 0)
				return -1;
		}
		book_begin_sum(book);
		book->recent = (struct recent_sum){ .time = time(NULL),
						    .hours = limits_count_hours(request->policy) };
	}
	return reckon_now(books, request->policy, &ended, err);
}

bool usage_take_recent(struct books *books, const struct policy *policy)
{
	bool good = true;

	for (size_t i = 0; good && i < books->n; i++) {
		const struct recent_sum *recent = &books->v[i].recent;

		/* Another host's clock may be ahead. */
		good = llabs(time(NULL) - recent->time) < RECENT_SECONDS &&
		       recent->hours == limits_count_hours(policy) && book_sum_holds(&books->v[i]);
		books->used[i] = recent->used;
	}
	return good;
}
