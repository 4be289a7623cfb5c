/*
 * The process that watches a jail's mounts. When the kernel detaches one, it restores it or ends
 * the jail, and reports to the supervisor. It does nothing else, so that nothing can keep it
 * waiting: the supervisor stops with Ctrl-Z and blocks on a terminal, and the jail can make a sweep
 * slow.
 */
#pragma once

#include "jail/backend/restore.h"

/* A mount that was lost. Plain data, sent whole. */
struct mount_loss {
	size_t step;
	unsigned int times; /* since the last report of this step */
	long long ms;	    /* in all, from when each loss was seen */
	bool fatal;	    /* it was not restored, because of @err, and the jail is ended */
	bool too_late;	    /* the jail was over before it could be restored */
	struct err err;
};

struct mount_watch {
	struct restore restore;
	struct mount_table table; /* as it was before anything ran in the jail */
	int mountinfo;
	int control; /* to init, which ends the jail when this is shut down */
	bool in_job;
	bool in_place; /* the backend has only some of the steps as mounts */
	bool added; /* the steps are one tree, which came later; the jail ends with its watcher */
	volatile bool *excused; /* for each step, in shared memory: it goes on purpose */
};

/* Sends each loss to @channel, and ends the calling process after the other side's shutdown. */
void mount_watcher_run(struct mount_watch *watch, int channel) __attribute__((noreturn));
