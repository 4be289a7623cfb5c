/*
 * Running a plan. The calling process stays outside as the supervisor: it starts the chaperon and
 * the proxy on first use, starts them again if they die, and leaves nothing running at the end.
 */
#pragma once

#include "jail/backend/jail_state.h"
#include "plan/aside.h"

/*
 * Runs @argv in a new jail, with the caller's stdio and terminal. Returns its wait status, or -1;
 * err->status is then set if the command itself could not be run. If Ctrl-C ended the command, the
 * calling process will end by SIGINT when it exits.
 */
int jail_run(const struct jail_spec *spec, char *const *argv, struct err *err);

/*
 * Builds a jail for a job step, and serves it to tasks of the same user: first to the one
 * connected at @first, then to those that connect to the Unix stream socket @listener. A task
 * counts as present while its connection is open. When the last has left, it closes @listener,
 * ends every process in the jail and returns. If the jail cannot be built, @first gets the error.
 * It takes over @aside, which is from aside_init().
 */
int jail_serve(const struct jail_spec *spec, struct aside *aside, int listener, int first,
	       struct err *err);

struct jail_task {
	char *const *argv; /* argv[0] is a path inside; the environment is the plan's */
	const int *keep;   /* descriptors to inherit under their own numbers, beside 0, 1 and 2 */
	size_t keep_count;
};

/*
 * Starts @task in the jail served at the other end of @keeper, as a child of the caller: with its
 * cgroup, affinity, limits, session, process group and signal mask, and killed if it dies. Returns
 * the pid once the task has been executed. The caller keeps @keeper open until the task has ended,
 * and stays in the host's mount namespace. Fails with err->errnum set to ECONNRESET if the jail
 * ended before it took the task, in which case a new one can be built.
 *
 * Only a joinable backend's jails can be entered from outside. On the others the child is a
 * relay: the jail's init starts the task, and the child passes on signals and ends as it does.
 */
pid_t jail_join(int keeper, const struct jail_task *task, struct err *err);

/*
 * Builds a jail with the backend @name and ends it, running nothing. *@chosen is then the
 * backend that built it. Each call needs a fresh plan.
 */
int jail_probe(const struct jail_spec *spec, enum backend_name name, enum backend_name *chosen,
	       struct err *err);
const char *jail_backend_text(enum backend_name name);
/* How that backend's jails differ from native ones, in sentences; NULL-terminated. */
const char *const *jail_differences(enum backend_name name);
