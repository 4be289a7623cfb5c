/* requests_per_minute: a count for each of the last 60 seconds, shared by the project's jails. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "base/fd.h"
#include "base/mem.h"
#include "chaperon/budget/book.h"
#include "chaperon/budget/budget.h"

#define RATE_FILE "rate"
#define RATE_VERSION 1
#define WINDOW 60

/* The file, as it is. It is rewritten in place by one call. */
struct rate {
	uint32_t version;
	uint32_t latest;	 /* the second that counts[0] is for */
	uint32_t counts[WINDOW]; /* counts[N] is for N seconds before it */
};

static void advance(struct rate *rate, uint32_t now)
{
	/* Another host's clock may be a little ahead; one that is far ahead is wrong. */
	uint32_t passed =
		now >= rate->latest ? now - rate->latest : (rate->latest - now > WINDOW) * WINDOW;

	if (!passed)
		return;
	passed = MIN(passed, WINDOW);
	memmove(rate->counts + passed, rate->counts, (WINDOW - passed) * sizeof(*rate->counts));
	memset(rate->counts, 0, passed * sizeof(*rate->counts));
	rate->latest = now;
}

static int refuse(const struct rate *rate, int64_t limit, int64_t used, int64_t more,
		  struct err *err)
{
	int wait = 0;

	err_set(err,
		"the command is refused: it counts as %" PRId64 ", and %" PRId64
		" of this minute's %" PRId64
		" requests are left (slurm.limits.requests_per_minute)",
		more, MAX(limit - used, 0), limit);
	if (more >= limit + (more == 1))
		return err_remedy(err, "name each job once, and only jobs that exist");
	while (wait < WINDOW && used + more > limit)
		used -= rate->counts[WINDOW - ++wait];
	return err_remedy(err, "try again in %d seconds, and ask less often", wait);
}

static int count(const struct policy *policy, int64_t more, struct err *err)
{
	int64_t limit = policy->slurm.limits.requests_per_minute, used = 0;
	auto_fd int fd = book_lock_file(policy, RATE_FILE, err);
	struct rate rate = { 0 };

	if (fd < 0)
		return -1;
	if (pread(fd, &rate, sizeof(rate), 0) < 0)
		return err_errno(err, "cannot read the project's count of requests");
	if (rate.version > RATE_VERSION) {
		err_set(err, "the project's count of requests is from a newer sjail");
		return err_remedy(err, "use one version of sjail for the project");
	}
	rate.version = RATE_VERSION;
	advance(&rate, (uint32_t)time(NULL));
	for (size_t i = 0; i < WINDOW; i++)
		used += rate.counts[i];
	if (used + more > limit)
		return refuse(&rate, limit, used, more, err);
	rate.counts[0] += (uint32_t)more;
	if (pwrite(fd, &rate, sizeof(rate), 0) == sizeof(rate))
		return 0;
	err_errno(err, "cannot count the request in %s", policy->project_state);
	return err_remedy(err, "free some space there, or set state_dir to another place");
}

int budget_request(const struct policy *policy, struct err *err)
{
	return policy->slurm.limits.requests_per_minute < 0 ? 0 : count(policy, 1, err);
}

int budget_request_ids(const struct jobs *jobs, size_t id_count, struct err *err)
{
	int64_t more = (int64_t)id_count - 1;

	if (jobs->policy->slurm.limits.requests_per_minute < 0)
		return 0;
	for (size_t i = 0; i < jobs->n; i++)
		more -= job_task_count(jobs->v[i]);
	return more > 0 ? count(jobs->policy, more, err) : 0;
}
