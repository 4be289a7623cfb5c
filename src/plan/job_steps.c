/* The steps that only a job's plan has. */
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/draft.h"

#define APINFO_BYTES_MAX (256 << 20)

/* Root removes the real directory when the step ends, so the jail must not write in it. */
static void add_own_directory(struct plan *plan, const char *path, const char *why)
{
	struct plan_mount *mount = plan_add(plan, MOUNT_TMPFS, path, why);

	mount->flags = MOUNT_WRITABLE;
	mount->mode = 0700;
}

static int add_cray_spool(struct plan *plan, const struct plan_job *job, struct err *err)
{
	auto_free char *spool = path_parent(job->apinfo);
	struct plan_mount *mount;

	/* A link that the jail sees leads to the real place; any other leads nowhere. */
	if (plan_shows_host(plan_mount_at(plan, spool)))
		str_replace(&spool, path_parent(job->real_apinfo));
	add_own_directory(plan, spool, "the step's Cray PMI spool");
	str_replace(&spool, path_join(spool, path_base(job->apinfo)));
	mount = plan_add(plan, MOUNT_FILE, spool, "the step's layout, for Cray PMI");
	mount->mode = 0600;
	if (file_read(AT_FDCWD, job->real_apinfo, &mount->data, APINFO_BYTES_MAX) < 0)
		return err_errno(err, "cannot read %s", job->real_apinfo);
	return 0;
}

/* The terminal that Slurm made for --pty is not among the jail's, and ttyname(3) needs a name. */
static void add_terminal(struct plan *plan)
{
	const char *path = ttyname(STDIN_FILENO);
	struct plan_mount *mount;
	struct stat st;

	if (!path || !starts_with(path, "/dev/pts/") || fstat(STDIN_FILENO, &st) < 0)
		return;
	mount = plan_add(plan, MOUNT_BIND, "/dev/console", "the step's terminal");
	mount->flags = MOUNT_WRITABLE | MOUNT_DEVICES | MOUNT_OPTIONAL;
	mount->source = xstrdup(path);
	mount->device = st.st_dev;
	mount->inode = st.st_ino;
	mount->mode = st.st_mode;
}

int draft_job(struct draft *draft, struct err *err)
{
	const struct plan_job *job = draft->job;
	struct plan *plan = draft->plan;
	struct plan_mount *script;

	strv_each(path, &job->pmix_sessions)
		add_own_directory(plan, *path, "the step's PMIx session");
	add_terminal(plan);
	if (job->script) {
		script = plan_add(plan, MOUNT_FILE, job->script_path, "the job's script");
		script->mode = 0700;
		buf_add_str(&script->data, job->script);
	}
	return job->apinfo ? add_cray_spool(plan, job, err) : 0;
}
