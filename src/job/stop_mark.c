#include "job/stop_mark.h"

#include <errno.h>
#include <fcntl.h>

#include "base/text.h"

int stat_fresh(const char *path, struct statx *st)
{
	return statx(AT_FDCWD, path, AT_STATX_FORCE_SYNC, STATX_MODE | STATX_MTIME, st);
}

int stop_mark_read(const char *project_state)
{
	struct statx st;

	if (stat_fresh(project_state, &st) < 0)
		return errno == ENOENT ? 0 : -1;
	return (st.stx_mode & S_ISVTX) != 0;
}

int stop_mark_write(const char *project_state, bool stopped)
{
	struct statx st;
	int stored;

	if (stat_fresh(project_state, &st) < 0 ||
	    chmod(project_state, (st.stx_mode & ALLPERMS & ~S_ISVTX) | (stopped ? S_ISVTX : 0)) < 0)
		return -1;
	/* Some filesystems accept any mode, and keep none. */
	stored = stop_mark_read(project_state);
	if (stored >= 0)
		errno = ENOTSUP;
	return stored == stopped ? 0 : -1;
}

int stop_mark_check(const struct policy *policy, struct err *err)
{
	int stopped = stop_mark_read(policy->project_state);
	auto_buf struct buf project = { 0 };

	if (!stopped)
		return 0;
	if (stopped < 0) {
		err_errno(err, "cannot tell whether the project is stopped");
		return err_remedy(err, "check that this host can read state_dir");
	}
	text_shell_quote(&project, policy->project);
	err_set(err, "this project was stopped with `sjail --stop`, and takes no new jobs");
	return err_remedy(err,
			  "the user can allow them again, outside the jail: "
			  "sjail -C %s --resume",
			  buf_str(&project));
}
