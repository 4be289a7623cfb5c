/*
 * A site's hook may give a batch job other output files than the ledger's. Their names may be made
 * from the jail's text, so the job never gets what Slurm opened: the name is opened again inside.
 */
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "job/enter/step.h"
#include "job/ledger.h"

/* What follows the entry in @path, or NULL. A node may reach the ledger by another way. */
static const char *within_entry(const char *path, const char *entry)
{
	auto_free char *name = xasprintf("/%s/", path_base(entry));
	const char *found = strstr(path, name);

	return found ? found + strlen(name) : NULL;
}

void site_logs_follow(struct task_spec *spec, const struct step *step)
{
	if (!step->ticket.script || !step->ticket.entry)
		return;
	for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
		auto_free char *path = fd_path(stream);
		const char *name;
		struct stat st;

		if (!path || path[0] != '/' || fstat(stream, &st) < 0 || !st.st_nlink)
			continue;
		name = within_entry(path, step->ticket.entry);
		if (!name) {
			str_replace(&spec->stdio[stream], take_ptr(&path));
			spec->flags |= TASK_SITE_FILE(stream);
		} else if (!ledger_is_stream(name, env_get(step->slurm_env, "SLURM_JOB_ID"))) {
			/* The hook meant the job's directory. */
			str_replace(&spec->stdio[stream], path_join(step->task->cwd, name));
		}
	}
}
