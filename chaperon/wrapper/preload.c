/*
 * sjail-unwrap.so: preloaded, outside the jail, into a site's wrapper and all that it starts. It
 * does nothing until it finds itself in one of Slurm's own programs, which it hands to
 * sjail-unwrap.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/err.h"
#include "chaperon/wrapper/contract.h"

/* Only Slurm's own programs have both: libslurm, which a wrapper may link, lacks the second. */
extern void slurm_conf_lock(void) __attribute__((weak));
extern void log_init(void) __attribute__((weak));

/* glibc calls a constructor with main()'s arguments. */
__attribute__((constructor)) static void hand_over(int argc, char **argv, char **env)
{
	static char self[PATH_MAX];
	char **words;

	if (!slurm_conf_lock || !log_init || !getenv(UNWRAP_VARIABLE))
		return;
	words = calloc((size_t)argc + 3, sizeof(*words));
	if (words && readlink("/proc/self/exe", self, sizeof(self) - 1) > 0) {
		words[0] = UNWRAP_PATH;
		words[1] = self;
		memcpy(words + 2, argv, (size_t)argc * sizeof(*words));
		execve(UNWRAP_PATH, words, env);
	}
	perror("sjail: cannot run " UNWRAP_PATH);
	_exit(EXIT_SJAIL);
}
