/* The library's side of fence/door.h. It keeps no state, so threads, forks and handlers are safe.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "fence/door.h"

#define EXPORTED __attribute__((visibility("default")))

/* A result beside those of struct door_reply: the fence was not asked, and errno says why. */
#define DOOR_SHUT 2

struct door_exchange {
	struct door_request request;
	int sent[DOOR_FDS_MAX];
	size_t sent_count;
	/* Which signals end the wait, as they would end connect(2). */
	enum {
		ENDED_BY_NONE,
		ENDED_UNLESS_RESTARTING,
		ENDED_BY_ANY
	} signals;
	struct door_reply reply;
	int made[DOOR_FDS_MAX]; /* close-on-exec; the caller's to close */
	size_t made_count;
};

/* Is there a fence to ask? */
bool door_exists(void);
/* Returns the reply's result, or DOOR_SHUT. */
int door_ask(struct door_exchange *exchange);
/* Keeps errno. Unlike close(3), it is no point of cancellation. */
void door_close(int fd);
