/* Admitting a new job. */
#include "chaperon/budget/budget.h"

#include <inttypes.h>
#include <sys/param.h>
#include <time.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "chaperon/budget/amount.h"
#include "chaperon/budget/limits.h"
#include "chaperon/call/client.h"
#include "chaperon/slurm/cluster.h"
#include "chaperon/slurm/ids.h"

/* A process serves one request. */
static struct {
	int marks[BOOKS_MAX]; /* from book_mark_under_way(), or -1 */
	bool reports;	      /* the client's handler knows whether Slurm took the job */
} under_way = { .marks = { -1, -1 } };

/* One component. The names are NULL where no list applies. */
struct part {
	char *partition, *account, *qos;
	struct demand demand;
	int64_t minutes;
};

struct admission {
	struct request *request;
	struct submission *submission;
	struct part parts[COMPONENTS_MAX];
	int64_t tasks; /* of an array; else 1 */
};

static void admission_free(struct admission *admission)
{
	for (size_t i = 0; i < ARRAY_LEN(admission->parts); i++) {
		free(admission->parts[i].partition);
		free(admission->parts[i].account);
		free(admission->parts[i].qos);
	}
}

static void discard(struct buf *in, struct buf *out, bool last, void *context)
{
	(void)out;
	(void)last;
	(void)context;
	buf_consume(in, in->len);
}

/* One of the user's defaults from Slurm's database, or NULL. */
static char *ask_default(struct request *request, const char *question, const char *account)
{
	__attribute__((cleanup(client_call_free))) struct client_call call = { .name = "sacctmgr",
									       .filter_err =
										       discard };
	auto_buf struct buf text = { 0 };
	struct err ignored;

	strv_split(&call.args, "--noheader --parsable2 --readonly show", " ");
	strv_split(&call.args, question, " ");
	strv_pushf(&call.args, "Users=%s", request->policy->user);
	strv_pushf(&call.args, "Clusters=%s", site_cluster_name());
	if (account)
		strv_pushf(&call.args, "Accounts=%s", account);
	if (client_capture(request, &call, &text, &ignored) != 0 || !text.len)
		return NULL;
	return xstrndup(text.data, strcspn(text.data, "\n"));
}

static char *slurms_default(struct request *request, const struct rules *list, const char *account)
{
	static const char own_default[] = "Associations OnlyDefaults Format=Account";
	const struct slurm_limits *limits = &request->policy->slurm.limits;
	auto_free char *own = NULL;
	char *qos;

	if (list == &limits->partitions)
		return hardware_default_partition();
	if (list == &limits->accounts)
		return ask_default(request, own_default, NULL);
	if (!account)
		account = own = ask_default(request, own_default, NULL);
	qos = ask_default(request, "Associations Format=DefaultQOS", account);
	if (qos && !*qos)
		str_replace(&qos, xstrdup("normal"));
	return qos;
}

/* A job that names none gets Slurm's default if that is allowed, or else the first that is. */
static int choose_name(struct admission *admission, size_t index, const char *option,
		       const struct rules *list, char **chosen, struct err *err)
{
	const struct policy *policy = admission->request->policy;
	const char *account = admission->parts[index].account;

	if (!list->n)
		return 0;
	*chosen = xstrdup(submission_value(admission->submission, index, option));
	if (*chosen)
		return limits_check_names(policy, list, *chosen, err);
	if (!account)
		account = submission_value(admission->submission, index, "account");
	if (list->n > 1)
		*chosen = slurms_default(admission->request, list, account);
	if (!*chosen || !limits_list_has(policy, list, *chosen))
		str_replace(chosen, xstrdup(list->v[0].value));
	return 0;
}

static int measure(struct admission *admission, size_t index, struct err *err)
{
	const struct submission *submission = admission->submission;
	const struct policy *policy = admission->request->policy;
	struct part *part = &admission->parts[index];
	const char *partition = submission_value(submission, index, "partition");
	const char *asked = submission_value(submission, index, "time");
	int64_t longest = policy->slurm.limits.time_minutes;
	struct hardware hardware = { 0 };

	if (part->partition)
		partition = part->partition;
	/* A reservation can bring its own partition. */
	if ((!partition || !*partition) && submission_find(submission, index, "reservation"))
		partition = "ALL";
	if ((limits_need_size(policy) || (limits_need_time(policy) && !asked)) &&
	    hardware_load(&hardware, partition, err) < 0)
		return -1;
	if (limits_need_size(policy) &&
	    demand_estimate(&part->demand, submission, index, &hardware, err) < 0)
		return -1;
	if (!limits_need_time(policy))
		return 0;
	part->minutes = asked ? amount_minutes(asked) : hardware.default_minutes;
	if (part->minutes < 0)
		return demand_unreadable("time", asked, err);
	if (!asked && longest > 0)
		part->minutes = MIN(part->minutes, longest);
	return limits_check_time(policy, part->minutes, err);
}

static int check_part(struct admission *admission, size_t index, struct err *err)
{
	const struct policy *policy = admission->request->policy;
	const struct slurm_limits *limits = &policy->slurm.limits;
	const char *clusters = submission_value(admission->submission, index, "clusters");
	struct part *part = &admission->parts[index];

	if (limits_check_cluster(policy, clusters, err) < 0 ||
	    choose_name(admission, index, "partition", &limits->partitions, &part->partition, err) <
		    0 ||
	    choose_name(admission, index, "account", &limits->accounts, &part->account, err) < 0 ||
	    choose_name(admission, index, "qos", &limits->qos, &part->qos, err) < 0)
		return -1;
	return measure(admission, index, err);
}

/* What was checked goes on the command line, where it outranks every other source. */
static int pin_part(struct admission *admission, size_t index, struct err *err)
{
	const struct part *part = &admission->parts[index];
	auto_free char *minutes = part->minutes ? xasprintf("%" PRId64, part->minutes) : NULL;
	const char *const pins[][2] = { { "partition", part->partition },
					{ "account", part->account },
					{ "qos", part->qos },
					{ "time", minutes } };

	for (size_t i = 0; i < ARRAY_LEN(pins); i++)
		if (pins[i][1] &&
		    submission_set(admission->submission, index, pins[i][0], pins[i][1], err) < 0)
			return -1;
	return 0;
}

static int count_tasks(struct admission *admission, struct err *err)
{
	const struct policy *policy = admission->request->policy;
	const char *array = submission_value(admission->submission, 0, "array");
	int64_t limit = policy->slurm.limits.array_size;

	admission->tasks = 1;
	if (!array || (limit < 0 && !limits_need_book(policy)))
		return 0;
	admission->tasks = task_list_count(array);
	if (admission->tasks < 0)
		return demand_unreadable("array", array, err);
	if (limit < 0 || admission->tasks <= limit)
		return 0;
	err_set(err,
		"the job is refused: its array has %" PRId64
		" tasks, and slurm.limits.array_size allows %" PRId64,
		admission->tasks, limit);
	return err_remedy(err, "make the array smaller" LIMITS_ASK("array_size=%" PRId64),
			  admission->tasks);
}

static int check_job(struct admission *admission, struct err *err)
{
	size_t count = admission->submission->component_count;
	struct demand total = { 0 };

	for (size_t i = 0; i < count; i++) {
		const struct demand *demand = &admission->parts[i].demand;

		if (check_part(admission, i, err) < 0)
			return -1;
		total.nodes += demand->nodes;
		total.cpus += demand->cpus;
		total.gpus += demand->gpus;
		total.memory_mb += demand->memory_mb;
	}
	if (limits_check_size(admission->request->policy, &total, err) < 0 ||
	    count_tasks(admission, err) < 0)
		return -1;
	/* Last, since a component inherits from those before it. */
	for (size_t i = 0; i < count; i++)
		if (pin_part(admission, i, err) < 0)
			return -1;
	return 0;
}

/* Enters the job in @book, and returns what it adds. */
static struct usage enter_job(struct book *book, const struct admission *admission,
			      const struct strv *entries)
{
	struct usage more = { 0 };

	for (size_t i = 0; i < entries->n; i++) {
		const struct part *part = &admission->parts[i];
		struct booking *booking = book_add(book, entries->v[i], time(NULL));

		booking->unseen = true;
		booking->runs = admission->tasks;
		if (limits_count_hours(admission->request->policy)) {
			booking->cpus = part->demand.cpus;
			booking->gpus = part->demand.gpus;
			booking->seconds = part->minutes * 60;
		}
		more.queued += booking->runs;
		usage_add(&more, booking->runs, booking->cpus, booking->gpus, booking->seconds);
	}
	return more;
}

/* Enters the job in each of @books, and fails if one has no room for it. */
static int fit_job(struct books *books, const struct admission *admission,
		   const struct strv *entries, struct err *err)
{
	for (size_t i = 0; i < books->n; i++) {
		struct book *book = &books->v[i];
		const struct usage *used = &books->used[i];
		struct usage more = enter_job(book, admission, entries);

		if (limits_check_usage(admission->request->policy, book->per_user, used, &more,
				       err) < 0)
			return -1;
		/* Twice the hours: a site's hook may enlarge a job, which only the next look shows.
		 */
		book->recent.used = (struct usage){
			amount_add(used->queued, more.queued),
			amount_add(used->cpu_seconds, amount_times(more.cpu_seconds, 2)),
			amount_add(used->gpu_seconds, amount_times(more.gpu_seconds, 2))
		};
	}
	return 0;
}

static int book_job(const struct admission *admission, const struct strv *entries, struct err *err)
{
	const struct policy *policy = admission->request->policy;
	auto_books struct books books = { 0 };
	struct err ignored = { 0 };

	if (books_open(&books, policy, err) < 0)
		return -1;
	/* A burst shares one look at Slurm. Only a new look can refuse a job. */
	if (!usage_take_recent(&books, policy) ||
	    fit_job(&books, admission, entries, &ignored) < 0) {
		books_close(&books);
		if (usage_load(&books, admission->request, err) < 0 ||
		    fit_job(&books, admission, entries, err) < 0)
			return -1;
	}
	/* After a failure the marks end with this process, and a booking without one lapses. */
	for (size_t i = 0; i < books.n; i++) {
		under_way.marks[i] = book_mark_under_way(&books.v[i], entries, err);
		if (under_way.marks[i] < 0)
			return -1;
	}
	under_way.reports = admission->submission->client == CLIENT_SBATCH;
	return books_save(&books, err);
}

/* The job also counts in the books that only other jails keep. */
static void void_other_sums(const struct policy *policy)
{
	for (int per_user = 0; per_user < BOOKS_MAX; per_user++)
		if (!limits_use_book(policy, per_user))
			book_void_sum(policy, per_user);
}

int budget_reserve(struct request *request, struct submission *submission,
		   const struct strv *entries, struct err *err)
{
	__attribute__((cleanup(admission_free))) struct admission admission = {
		.request = request, .submission = submission
	};

	if (check_job(&admission, err) < 0)
		return -1;
	/* srun and salloc finish long after their job has come. */
	if (submission->client != CLIENT_SBATCH)
		void_other_sums(request->policy);
	return limits_need_book(request->policy) ? book_job(&admission, entries, err) : 0;
}

void budget_finish(const struct policy *policy, const struct strv *entries, bool submitted)
{
	auto_books struct books books = { 0 };
	struct err ignored;

	void_other_sums(policy);
	/* Under the locks, whose holder must find either the mark, or the job in its queue. */
	if (under_way.marks[0] < 0 || books_open(&books, policy, &ignored) < 0)
		return;
	for (size_t i = 0; i < books.n; i++)
		fd_release(&under_way.marks[i]);
	if (!limits_count_hours(policy) || (submitted && under_way.reports))
		return;
	for (size_t i = 0; i < books.n && !submitted; i++)
		strv_each(entry, entries) {
			struct booking *booking = book_find(&books.v[i], *entry);

			if (booking)
				booking->runs = 0;
		}
	/* Whether Slurm took a job from srun or salloc can be seen only for MinJobAge. */
	if (!submitted || usage_refresh(&books, policy, &ignored) == 0)
		books_save(&books, &ignored);
}
