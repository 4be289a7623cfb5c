/* A dead file server makes a look-up hang. This names the path, and gives up in the end. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

struct hang_watchdog {
	pthread_t thread;
	sem_t done;
	bool started;
};

/* Between these two the process has a second thread, so it must not fork. */
void hang_watchdog_start(struct hang_watchdog *watchdog);
void hang_watchdog_stop(struct hang_watchdog *watchdog);
