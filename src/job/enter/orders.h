/* What the waiter tells the part of sjail-enter that runs inside the jail. It holds no policy. */
#pragma once

#include <sys/resource.h>

#include "base/wire.h"

enum orders_frame {
	ORDERS_START = 1, /* to the inside: a struct orders */
	ORDERS_OPENED,	  /* back: for stdout and stderr, how many fds follow: file, label pipe */
	ORDERS_GO,	  /* to the inside: what Slurm had written so far is in the files */
};

enum orders_flag {
	ORDERS_TRUNCATE_OUT = 1 << 0,
	ORDERS_TRUNCATE_ERR = 1 << 1,
	ORDERS_MAKE_DIRS = 1 << 2, /* for the output files, as Slurm does from 23.02 */
	ORDERS_LABEL = 1 << 3,
	ORDERS_LOGIN_ENV = 1 << 4,
	ORDERS_TAKE_TERMINAL = 1 << 5,
	ORDERS_MAKE_TMPDIR = 1 << 6,
	ORDERS_BATCH = 1 << 7,
	ORDERS_SITE_OUT = 1 << 8, /* the site chose the file, and Slurm has made it */
	ORDERS_SITE_ERR = 1 << 9,
};

#define ORDERS_SITE_FILE(stream) ((stream) == 1 ? ORDERS_SITE_OUT : ORDERS_SITE_ERR)

/* An empty string is none. */
struct orders {
	struct strv argv, env;
	char *cwd;
	char *stdio[3]; /* absolute */
	char *prolog;
	char *failure; /* print this where the task's errors go, and run nothing */
	int64_t flags;
	rlim_t limits[RLIM_NLIMITS]; /* the soft ones */
};

void orders_free(struct orders *orders);
int orders_send(int socket, const struct orders *orders);
int orders_receive(int socket, struct orders *orders, struct err *err);

/* `sjail-enter --inside SOCKET`. Becomes the payload, or returns an exit status. */
int inside_main(int socket);
