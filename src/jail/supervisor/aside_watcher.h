/* The process that sets new protected files aside while a jail runs: see plan/aside.h. */
#pragma once

#include "jail/supervisor/jail.h"
#include "plan/aside.h"

struct aside_watcher {
	struct aside aside;
	pid_t pid;
	int channel;
};

/*
 * Call it before the jail starts, with signals blocked. If the caller is killed, the watcher looks
 * once more and ends. If it cannot be started, files are set aside at the end only. It takes over
 * @begun, from a caller that has called aside_init() itself, and is otherwise given NULL.
 */
void aside_watcher_start(struct aside_watcher *watcher, const struct jail_spec *spec,
			 struct aside *begun);
/* Call it once the jail has ended. Returns after a last look. */
void aside_watcher_finish(struct aside_watcher *watcher);
