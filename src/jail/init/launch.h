/* The last steps into a jail: what a new process there does before it becomes the payload. */
#pragma once

#include <sched.h>
#include <sys/resource.h>

#include "base/wire.h"
#include "jail/process.h"

#define INIT_NAME "sjail-init"
#define LAUNCH_FDS_MAX (WIRE_FDS_MAX - 2)
#define LAUNCH_CPU_SETS 8 /* of 1024 CPUs each */

/* What a task would have inherited, had its caller been able to start it. */
struct launch_traits {
	struct rlimit limits[RLIM_NLIMITS];
	cpu_set_t cpus[LAUNCH_CPU_SETS];
	mode_t umask;
};

/* It owns its strings and buffers, but no descriptor. */
struct launch {
	struct strv argv, env;
	char *cwd;
	struct buf filter;
	int64_t processes, memory_mb;
	bool shared_host; /* as in struct filter_spec */
	struct signal_state signals;
	struct buf traits; /* a struct launch_traits, or empty */
	int fence;	   /* for fence_enter(), or -1 */
	int terminal;	   /* to become the controlling terminal, or -1 */
	bool foreground;   /* the task starts as that terminal's foreground job */
	/* fds[i] becomes descriptor numbers[i]. */
	int fds[LAUNCH_FDS_MAX], numbers[LAUNCH_FDS_MAX];
	size_t fd_count;
};

#define LAUNCH_EMPTY                        \
	{                                   \
		.fence = -1, .terminal = -1 \
	}

void launch_free(struct launch *launch);
#define auto_launch __attribute__((cleanup(launch_free)))

/* Lets the task inherit the caller's descriptor @fd. Refuses one that leads out of the jail. */
int launch_inherit(struct launch *launch, int fd, struct err *err);
void launch_record_traits(struct launch *launch);

int launch_send(int socket, uint16_t type, const struct launch *launch, struct err *err);
/* Fills the empty @launch. Its descriptors stay the frame's. */
int launch_from_frame(struct launch *launch, struct frame *frame, struct err *err);

/*
 * Executes the task in a process that is inside the jail and has dropped its privileges. On
 * failure it sends the error to the socket @report, and exits.
 */
void launch_exec(const struct launch *launch, int report) __attribute__((noreturn));
/* Waits at the other end of @report. Returns 0 once the task has been executed. */
int launch_await(int report, struct err *err);
/* execvp(3), with the error and the status that a shell would give. */
int launch_command(char *const *argv, struct err *err);
