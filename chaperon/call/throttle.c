#include "chaperon/call/throttle.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/fd.h"
#include "policy/audit.h"

#define WINDOW_MS 60000
#define REFUSALS_MAX 60 /* recorded in a window */
#define RATE_REFUSALS_MAX 1
#define LOOKUP_MS 2000
#define TURN_MS 250
#define TURN_WAIT_MAX_MS 30000

/* Apart, so that a flood past the rate cannot hide a refusal of another kind. */
struct window {
	atomic_llong end, count;
};

struct counts {
	struct window rate, other;
	atomic_llong unrecorded, next_lookup, next_turn;
	atomic_bool log_warned;
};

static struct counts own, *counts = &own;

int throttle_init(struct err *err)
{
	void *page = mmap(NULL, sizeof(*counts), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			  -1, 0);

	if (page == MAP_FAILED)
		return err_errno(err, "cannot share memory between requests");
	counts = page;
	return 0;
}

void throttle_flush(const struct policy *policy)
{
	auto_json struct json_object *fields = json_object_new_object();
	long long count = atomic_exchange(&counts->unrecorded, 0);
	struct err ignored;

	json_add_str(fields, "verdict", "refused");
	json_add_int(fields, "count", count);
	if (count)
		audit_write_anyway(policy, "omitted", fields, &ignored);
}

bool throttle_admit_refusal(const struct policy *policy, bool over_rate)
{
	struct window *window = over_rate ? &counts->rate : &counts->other;
	long long now = clock_ms(), end = window->end;

	if (now >= end && atomic_compare_exchange_strong(&window->end, &end, now + WINDOW_MS)) {
		window->count = 0;
		throttle_flush(policy);
	}
	if (window->count++ < (over_rate ? RATE_REFUSALS_MAX : REFUSALS_MAX))
		return true;
	counts->unrecorded++;
	return false;
}

bool throttle_admit_lookup(void)
{
	long long now = clock_ms(), next = counts->next_lookup;

	return now >= next &&
	       atomic_compare_exchange_strong(&counts->next_lookup, &next, now + LOOKUP_MS);
}

int throttle_take_turn(void)
{
	long long now = clock_ms(), next = counts->next_turn, turn;

	do
		turn = MIN(MAX(now, next), now + TURN_WAIT_MAX_MS);
	while (!atomic_compare_exchange_weak(&counts->next_turn, &next, turn + TURN_MS));
	return (int)(turn - now);
}

bool throttle_admit_log_warning(void)
{
	return !atomic_exchange(&counts->log_warned, true);
}
