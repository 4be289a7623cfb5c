#include "proxy/thread.h"

#include <errno.h>
#include <malloc.h>
#include <pthread.h>

#define STACK_BYTES (512 << 10)

int thread_start(void *(*run)(void *context), void *context, struct err *err)
{
	pthread_attr_t attributes;
	pthread_t thread;
	int fault;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	fault = pthread_create(&thread, &attributes, run, context);
	pthread_attr_destroy(&attributes);
	errno = fault;
	return fault == 0 ? 0 : err_errno(err, "the proxy cannot start a thread");
}

/* Login nodes often limit address space, and each arena would reserve 64 MiB of it. */
void thread_limit_memory(void)
{
	mallopt(M_ARENA_MAX, 2);
	mallopt(M_TRIM_THRESHOLD, 4 << 20);
}
