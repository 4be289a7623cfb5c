#include "inside/node_step.h"

#include <unistd.h>

#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"

#define ANSWER_MAX (64U << 20)

char *node_step_runtime_path(const char *name)
{
	const char *elsewhere = getenv("SJAIL_RUNTIME");

	return path_join(elsewhere && access(INSIDE_DIR, F_OK) < 0 ? elsewhere : INSIDE_DIR, name);
}

void node_step_env(struct strv *env)
{
	static const char *const kept[] = { "HOME=*", "USER=*", "LOGNAME=*", "SHELL=*",
					    "PATH=*", "TERM=*", "LANG=*",    "LC_*",
					    "TZ=*",   "SJAIL*", NULL };

	for (char **entry = environ; *entry; entry++)
		if (text_matches(*entry, kept))
			env_put(env, *entry);
}

void node_step_srun(struct strv *argv, const char *job, const char *name, const char *nodes)
{
	strv_take(argv, node_step_runtime_path("bin/srun"));
	strv_split(argv, "--quiet --overlap --whole --mpi=none", " ");
	strv_pushf(argv, "--jobid=%s", job);
	strv_pushf(argv, "--job-name=%s", name);
	strv_pushf(argv, "--nodes=%s", nodes);
	strv_pushf(argv, "--ntasks=%s", nodes);
	strv_push(argv, "--ntasks-per-node=1");
}

bool node_step_ask(char *const *argv, struct buf *out)
{
	auto_free char *bin = node_step_runtime_path("bin");
	auto_free char *path = path_join(bin, argv[0]);
	auto_strv struct strv env = { 0 };
	struct err ignored;

	node_step_env(&env);
	return spawn_capture(&(struct spawn){ .path = path, .argv = argv, .env = env.v }, out,
			     ANSWER_MAX, -1, &ignored) == 0;
}
