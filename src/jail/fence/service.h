/* The processes and threads that serve a jail from outside. */
#pragma once

#include <pthread.h>
#include <sys/types.h>

/*
 * fork(2). The child dies with the caller, has its own session, blocks every signal, cannot be
 * traced, and holds only the @count descriptors in @keep.
 */
pid_t service_fork(const int *keep, size_t count);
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
