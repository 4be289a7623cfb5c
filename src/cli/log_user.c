/*
 * Root trusts nothing of the user's. It gives up its rights before the first look at their files,
 * which is also what root_squash needs, and runs no program that their config names.
 */
#include "cli/log_user.h"

#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <sys/prctl.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/load.h"
#include "run/running.h"

static int drop_to(const struct passwd *user, const char *what, struct err *err)
{
	uid_t uid = user->pw_uid;
	gid_t gid = user->pw_gid;

	if (uid == getuid())
		return 0;
	if (geteuid() != 0) {
		err_set(err, "only root can %s of %s", what, user->pw_name);
		return err_remedy(err, "leave out --user for your own");
	}
	/* The user must not be able to trace a process that holds root's terminal. */
	if (fd_close_from(STDERR_FILENO + 1, NULL, 0) < 0 || chdir("/") < 0 ||
	    initgroups(user->pw_name, gid) < 0 || setresgid(gid, gid, gid) < 0 ||
	    setresuid(uid, uid, uid) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
		return err_errno(err, "cannot become user %u", uid);
	return setuid(0) == 0 ? err_set(err, "cannot give up root's rights") : 0;
}

int log_user_become(const struct cli *cli, const char *name, struct policy *policy, struct err *err)
{
	const char *given = cli->request.project ? cli->request.project : "/";
	auto_free char *project = cli_absolute(given, cli->request.env, err);
	struct policy_request request = { .project = project, .env = (char *[]){ NULL } };
	const struct passwd *user = project ? getpwnam(name) : NULL;

	if (!project)
		return -1;
	if (!user) {
		err_set(err, "there is no user \"%s\"", name);
		return err_remedy(err, "give a login name");
	}
	if (drop_to(user, streq(cli->action_name, "log") ? "read the log" : "act on the jails",
		    err) < 0)
		return -1;
	if (policy_load_state(policy, &request, err) == 0)
		return 0;
	/* A damaged config must not keep staff from the log. */
	err_report(STDERR_FILENO, "sjail: warning: the user's config is left out", err);
	policy_free(policy);
	request.no_config = true;
	return policy_load_state(policy, &request, err);
}

static int add_projects(const char *state_dir, struct strv *directories, struct err *err)
{
	auto_free char *path = path_join(state_dir, "projects");
	auto_fd int dir = file_open_nolinks(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0);
	struct dirent **entries = NULL;
	int count = dir < 0 ? -1 : scandirat(dir, ".", &entries, NULL, alphasort);

	if (count < 0 && errno != ENOENT)
		return err_errno(err, "cannot read %s", path);
	for (int i = 0; i < count; i++) {
		if (!strchr(entries[i]->d_name, '.'))
			strv_take(directories, path_join(path, entries[i]->d_name));
		free(entries[i]);
	}
	free(entries);
	return 0;
}

int log_user_projects(const struct policy *policy, struct strv *directories, struct err *err)
{
	auto_strv struct strv states = { 0 };
	int result = 0;

	running_state_dirs(policy, &states);
	strv_each(state, &states)
		if (add_projects(*state, directories, err) < 0)
			result = -1;
	return result;
}
