/* Admitting a requeue, or an update of jobs that exist. */
#include <sys/param.h>
#include <time.h>

#include "base/fd.h"
#include "chaperon/budget/amount.h"
#include "chaperon/budget/budget.h"
#include "chaperon/budget/limits.h"

static int64_t minutes_of(const job_info_t *job)
{
	return job->time_limit < NO_VAL ? job->time_limit : AMOUNT_MAX;
}

/* The job's time limit after the change; -1 if it cannot be read. */
static int64_t new_minutes(const struct job_change *change, const job_info_t *job)
{
	const char *text = change->time_limit;
	int64_t minutes = text ? amount_minutes(text + (*text == '+' || *text == '-')) : 0;

	if (!text)
		return minutes_of(job);
	if (minutes < 0 || (*text != '+' && *text != '-'))
		return minutes;
	if (*text == '+' || minutes_of(job) == AMOUNT_MAX)
		return amount_add(minutes_of(job), minutes);
	return minutes < minutes_of(job) ? minutes_of(job) - minutes : -1;
}

static bool runs_again(const struct job_change *change, const job_info_t *job)
{
	return change->requeue && job->batch_flag;
}

/* The limits may have been lowered since the job was admitted. */
static int check_rerun(const struct policy *policy, const job_info_t *job, struct err *err)
{
	const struct slurm_limits *limits = &policy->slurm.limits;
	const char *tres = job->tres_alloc_str ? job->tres_alloc_str : job->tres_req_str;
	const struct demand demand = { job->num_nodes, job->num_cpus, amount_tres(tres, "gres/gpu"),
				       amount_tres(tres, "mem") };

	if (limits_check_names(policy, &limits->partitions, job->partition, err) < 0 ||
	    limits_check_names(policy, &limits->accounts, job->account, err) < 0 ||
	    limits_check_names(policy, &limits->qos, job->qos, err) < 0 ||
	    limits_check_size(policy, &demand, err) < 0)
		return -1;
	return limits_check_time(policy, minutes_of(job), err);
}

static int check_job(const struct policy *policy, const struct job_change *change,
		     const job_info_t *job, struct err *err)
{
	int64_t minutes = new_minutes(change, job);

	if (ledger_owner(policy, job->work_dir) < OWNER_PROJECT) {
		err_set(err, "the change is refused: job %u is under another project's limits",
			job->job_id);
		return err_remedy(err, "start sjail in that project");
	}
	if (runs_again(change, job))
		return check_rerun(policy, job, err);
	if (!change->time_limit || !limits_need_time(policy))
		return 0;
	if (minutes < 0) {
		err_set(err,
			"TimeLimit=%.100s is refused: it cannot be counted against slurm.limits",
			change->time_limit);
		return err_remedy(err, "give the new limit in minutes");
	}
	return minutes < minutes_of(job) ? 0 : limits_check_time(policy, minutes, err);
}

static int check_fields(const struct policy *policy, const struct job_change *change,
			struct err *err)
{
	const struct slurm_limits *limits = &policy->slurm.limits;
	/* Another partition has other nodes, and other defaults. */
	const char *size = change->partition ? "Partition" : change->size;

	if (limits_check_cluster(policy, change->cluster, err) < 0 ||
	    limits_check_names(policy, &limits->partitions, change->partition, err) < 0 ||
	    limits_check_names(policy, &limits->accounts, change->account, err) < 0 ||
	    limits_check_names(policy, &limits->qos, change->qos, err) < 0)
		return -1;
	if (size && limits_need_size(policy)) {
		err_set(err,
			"updating %s is refused: slurm.limits counted the job as it was submitted",
			size);
		return err_remedy(err, "cancel the job, and submit it again as you want it");
	}
	if (change->end_time && limits_need_time(policy)) {
		err_set(err, "updating EndTime is refused: slurm.limits counts a job's time limit");
		return err_remedy(err, "update TimeLimit");
	}
	return 0;
}

static void book_job(struct book *book, const struct job_change *change, const job_info_t *job,
		     struct usage *more)
{
	int64_t count = job_task_count(job);
	int64_t seconds = amount_times(new_minutes(change, job), 60);
	struct booking run, *booking;

	usage_of_run(&run, job, book);
	if (change->requeue ? !runs_again(change, job) :
			      !job_is_active(job) || seconds <= run.seconds)
		return;
	booking = book_add(book, job->work_dir, time(NULL));
	booking->runs = MAX(booking->runs, booking->known);
	if (change->requeue) {
		/* Slurm should refuse the others, but they need room: their state can yet change.
		 */
		if (job->requeue && (job->job_state & JOB_STATE_BASE) != JOB_PENDING)
			booking->runs += count;
		more->queued += job_is_active(job) ? 0 : count;
	}
	booking->cpus = MAX(booking->cpus, run.cpus);
	booking->gpus = MAX(booking->gpus, run.gpus);
	booking->seconds = MAX(booking->seconds, seconds);
	usage_add(more, count, run.cpus, run.gpus,
		  change->requeue ? seconds : seconds - run.seconds);
}

static bool adds_use(const struct policy *policy, const struct job_change *change)
{
	for (size_t i = 0; i < change->count; i++) {
		const job_info_t *job = change->jobs[i];

		if (runs_again(change, job) ? limits_need_book(policy) :
					      limits_count_hours(policy) &&
						      new_minutes(change, job) > minutes_of(job))
			return true;
	}
	return false;
}

int budget_take_turn(const struct policy *policy, struct err *err)
{
	return limits_need_time(policy) && book_lock_file(policy, "turn", err) < 0 ? -1 : 0;
}

int budget_change(struct request *request, const struct job_change *change, struct err *err)
{
	const struct policy *policy = request->policy;
	auto_books struct books books = { 0 };

	if (!change->requeue && !change->end_time && !change->time_limit && !change->partition &&
	    !change->account && !change->qos && !change->size)
		return 0;
	if (check_fields(policy, change, err) < 0)
		return -1;
	for (size_t i = 0; i < change->count; i++)
		if (check_job(policy, change, change->jobs[i], err) < 0)
			return -1;
	if (adds_use(policy, change) && usage_load(&books, request, err) < 0)
		return -1;
	/* No recent sum has this change, whichever jail made it. */
	book_void_sum(policy, true);
	book_void_sum(policy, false);
	for (size_t b = 0; b < books.n; b++) {
		struct usage more = { 0 };

		books.v[b].recent.time = 0;
		for (size_t i = 0; i < change->count; i++)
			book_job(&books.v[b], change, change->jobs[i], &more);
		if (limits_check_usage(policy, books.v[b].per_user, &books.used[b], &more, err) < 0)
			return -1;
	}
	if (limits_count_hours(policy) && books_save(&books, err) < 0)
		return -1;
	/* The queue shows the change only once scontrol has made it. */
	for (size_t b = 0; b < books.n; b++)
		(void)take_fd(&books.v[b].lock);
	return 0;
}
