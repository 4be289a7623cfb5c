/* Threads and locks, for the processes that serve a jail from outside. */
#pragma once

#include <pthread.h>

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
