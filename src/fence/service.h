/* The processes and threads that serve a jail from outside. */
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include "base/err.h"

struct service {
	void *context;
	/* Runs first, with the caller's descriptors and session. May be NULL. */
	int (*inherit)(void *context, struct err *err);
	/* Then the service has its own session, cannot be traced, and holds only these. */
	int keep[2];
	/* Runs before service_start() returns. May be NULL. */
	int (*prepare)(void *context, struct err *err);
	void (*run)(void *context);
};

/* Starts a child that blocks every signal and dies with the caller. Returns its pid, or -1. */
pid_t service_start(const struct service *service, struct err *err);
/* Starts a detached thread; @thread may be NULL. Returns 0 or an errno. */
int service_thread(pthread_t *thread, void *(*run)(void *), void *argument);

static inline void lock_release(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

static inline pthread_mutex_t *lock_take(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}

/* Holds @mutex to the end of the block. */
#define hold_lock(mutex) \
	__attribute__((cleanup(lock_release), unused)) pthread_mutex_t *held_ = lock_take(mutex)
