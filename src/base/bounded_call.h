/* Only a fatal signal ends a wait for a file server. So a thread waits, and can be left behind. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Calls that wait for the same thing. It must last as long as the process. */
struct call_bound {
	int seconds;
	atomic_int overdue; /* while one is, others fail at once, so threads do not pile up */
};

/*
 * Returns true once @call has returned. After false, @context is no longer the caller's: @call may
 * still be at work on it, and it then goes to @discard.
 */
bool bounded_call(struct call_bound *bound, void (*call)(void *context),
		  void (*discard)(void *context), void *context);

/* Starts a thread that takes no signal. Returns false if there can be none. */
bool thread_start_masked(pthread_t *thread, void *(*run)(void *context), void *context);
/* Waits for @done to be posted, and returns false if it was not. */
bool posted_within(sem_t *done, int seconds);
