/* What the waiter tells sjail-task, which runs inside the jail. It holds no policy. */
#pragma once

#include <sys/resource.h>

#include "base/wire.h"

enum task_spec_frame {
	TASK_START = 1, /* to the inside: a struct task_spec */
	TASK_OPENED,	/* back: for stdout and stderr, how many fds follow: file, label pipe */
	TASK_GO,	/* to the inside: what Slurm had written so far is in the files */
};

enum task_spec_flag {
	TASK_TRUNCATE_OUT = 1 << 0,
	TASK_TRUNCATE_ERR = 1 << 1,
	TASK_MAKE_DIRS = 1 << 2, /* for the output files, as Slurm does from 23.02 */
	TASK_LABEL = 1 << 3,
	TASK_LOGIN_ENV = 1 << 4,
	TASK_TAKE_TERMINAL = 1 << 5,
	TASK_MAKE_TMPDIR = 1 << 6,
	TASK_BATCH = 1 << 7,
	TASK_SITE_OUT = 1 << 8, /* the site chose the file, and Slurm has made it */
	TASK_SITE_ERR = 1 << 9,
	TASK_EPILOG = 1 << 10, /* --task-epilog: it has a time limit, and its failure is told */
	TASK_TELL_WAIT_STATUS = 1 << 11, /* and not the exit status, in that message */
};

#define TASK_SITE_FILE(stream) ((stream) == 1 ? TASK_SITE_OUT : TASK_SITE_ERR)

/* An empty string is none. */
struct task_spec {
	struct strv argv, env;
	char *cwd;
	char *stdio[3]; /* absolute */
	char *prolog;
	char *failure; /* print this where the task's errors go, and run nothing */
	int64_t flags;
	rlim_t limits[RLIM_NLIMITS]; /* the soft ones */
};

void task_spec_free(struct task_spec *spec);
int task_spec_send(int socket, const struct task_spec *spec);
int task_spec_receive(int socket, struct task_spec *spec, struct err *err);
