#include "base/bounded_call.h"

#include <errno.h>
#include <signal.h>
#include <time.h>

#include "base/mem.h"

#define STACK_BYTES (256 << 10)

struct pending {
	struct call_bound *bound;
	void (*call)(void *context);
	void (*discard)(void *context);
	void *context;
	sem_t done;
	atomic_bool settled; /* by the thread at its end, or by the caller when it leaves */
};

bool thread_start_masked(pthread_t *thread, void *(*run)(void *context), void *context)
{
	pthread_attr_t attributes;
	sigset_t all, before;
	int failure;

	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	failure = pthread_create(thread, &attributes, run, context);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	return !failure;
}

bool posted_within(sem_t *done, int seconds)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += seconds;
	while (sem_timedwait(done, &deadline) < 0)
		if (errno != EINTR)
			return false;
	return true;
}

static void *make_call(void *context)
{
	struct pending *pending = context;

	pending->call(pending->context);
	if (!atomic_exchange(&pending->settled, true)) {
		sem_post(&pending->done);
		return NULL;
	}
	pending->bound->overdue--;
	pending->discard(pending->context);
	free(pending);
	return NULL;
}

bool bounded_call(struct call_bound *bound, void (*call)(void *context),
		  void (*discard)(void *context), void *context)
{
	struct pending *pending;
	pthread_t thread;

	if (bound->overdue > 0) {
		discard(context);
		return false;
	}
	pending = xcalloc(1, sizeof(*pending));
	*pending = (struct pending){
		.bound = bound, .call = call, .discard = discard, .context = context
	};
	sem_init(&pending->done, 0, 0);
	if (!thread_start_masked(&thread, make_call, pending)) {
		call(context);
	} else if (posted_within(&pending->done, bound->seconds) ||
		   atomic_exchange(&pending->settled, true)) {
		pthread_join(thread, NULL);
	} else {
		bound->overdue++;
		pthread_detach(thread);
		return false;
	}
	free(pending);
	return true;
}
