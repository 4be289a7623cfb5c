/* The supervisor's end of the channel: one socket for the jail, and one for the user. */
#pragma once

#include <poll.h>

#include "jail/supervisor/channel_requests.h"

struct channel {
	struct channel_context context;
	int listeners[CHANNEL_SIDES];
	pid_t servers[CHANNEL_SIDES]; /* the child that answers on that side, or 0 */
	bool cannot_fork;
	struct stage own_dir; /* for a jail that has no step's directory */
	char *path;	      /* of the user's socket */
};

/* Makes the user's socket for the started @jail. If it cannot, it warns and does without. */
void channel_open(struct channel *channel, const struct jail *jail,
		  const struct terminal *terminal);
/* Fills CHANNEL_SIDES entries for poll(2), and returns its timeout. SIGCHLD must end the poll. */
int channel_watch(struct channel *channel, struct pollfd *fds);
void channel_serve(struct channel *channel, const struct pollfd *fds);
void channel_close(struct channel *channel);
