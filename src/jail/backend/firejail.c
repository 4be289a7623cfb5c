/* The firejail backend, for hosts without user namespaces where the site installed it setuid. */
#include <glob.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "jail/backend/backend.h"
#include "jail/backend/bind.h"
#include "jail/backend/gaps.h"
#include "jail/backend/inplace.h"
#include "jail/backend/reaper.h"
#include "jail/backend/verify.h"
#include "jail/relocation.h"

static const char fixed_lines[] = "caps.drop all\nnonewprivs\nipc-namespace\n"
				  "deterministic-shutdown\nprivate-dev\nnodvd\nnoinput\nnosound\n"
				  "notv\nnou2f\nnovideo\nblacklist /dev/log\nwritable-var\n";

struct profile {
	struct inplace view;
	struct buf text, checks;
	char *unsayable; /* the first path that a profile cannot express */
};

static void profile_free(struct profile *profile)
{
	inplace_free(&profile->view);
	buf_free(&profile->text);
	buf_free(&profile->checks);
	free(profile->unsayable);
}

/* A profile has patterns, macros and comments but no quoting, and squeezes blanks. */
static void add_line(struct profile *profile, const char *command, const char *path)
{
	if (text_has_control(path) || strpbrk(path, "\\&!?\"'<>%^(){}[];,*$#~|") ||
	    strstr(path, "  ") || strstr(path, "..") || ends_with(path, " ")) {
		if (!profile->unsayable)
			profile->unsayable = xstrdup(path);
		return;
	}
	buf_addf(&profile->text, "%s %s\n", command, path);
}

static void forbid(struct profile *profile, const char *path)
{
	add_line(profile, "blacklist", path);
	verify_hidden(&profile->checks, path);
}

static bool is_granted(const struct inplace *view, const char *path, bool strictly)
{
	for (size_t i = 0; i < view->grant_count; i++)
		if (path_within(path, view->grants[i].path) &&
		    !(strictly && streq(path, view->grants[i].path)))
			return true;
	return false;
}

static bool leads_to_grant(const struct inplace *view, const char *path)
{
	for (size_t i = 0; i < view->grant_count; i++)
		if (path_within(view->grants[i].path, path))
			return true;
	return false;
}

/*
 * Forbids what is in @dir and leads to no grant. `whitelist` empties the other top directories but
 * for their grants; it does not work in /run, which is gone through entry by entry.
 */
static int forbid_rest(struct profile *profile, const char *dir, struct err *err)
{
	static const char *const firejails_own[] = { "/dev", "/proc", "/run/firejail", NULL };
	auto_strv struct strv entries = { 0 };

	if (inplace_list(dir, &entries) < 0)
		return err_errno(err, "cannot list %s", dir);
	strv_each(path, &entries) {
		struct stat st;

		if (text_matches(*path, firejails_own) ||
		    is_granted(&profile->view, *path, false) || lstat(*path, &st) < 0 ||
		    S_ISLNK(st.st_mode))
			continue;
		if (!streq(*path, "/run") && !leads_to_grant(&profile->view, *path))
			forbid(profile, *path);
		else if (!path_within(*path, "/run"))
			verify_hidden(&profile->checks, *path);
		else if (forbid_rest(profile, *path, err) < 0)
			return -1;
	}
	return 0;
}

static int add_grant(struct profile *profile, const struct inplace_path *grant, struct err *err)
{
	bool writable = grant->flags & MOUNT_WRITABLE;
	bool nested = is_granted(&profile->view, grant->path, true);
	auto_fd int fd = grant->step ? bind_open_source(grant->step, err) : -1;
	struct stat st;

	if (path_within(grant->path, "/dev"))
		return 0;
	if (grant->step && fd < 0)
		return (grant->step->flags & MOUNT_OPTIONAL) && err->errnum == ENOENT ? 0 : -1;
	if ((grant->step ? fstat(fd, &st) : stat(grant->path, &st)) < 0)
		return err_errno(err, "cannot examine %s", grant->path);
	if (!nested && strchr(grant->path + 1, '/') && !path_within(grant->path, "/run"))
		add_line(profile, "whitelist", grant->path);
	/* firejail mounts a /sys of its own, read-only. */
	if (streq(grant->path, "/sys"))
		return 0;
	if (!writable || nested)
		add_line(profile, writable ? "read-write" : "read-only", grant->path);
	verify_shown(&profile->checks, grant->path, st.st_dev, st.st_ino, writable);
	return 0;
}

/* firejail cannot rebuild a directory, only forbid the entries that the plan left out of it. */
static int forbid_left_out(struct profile *profile, const struct plan *plan, const char *dir,
			   struct err *err)
{
	auto_strv struct strv entries = { 0 };

	if (inplace_list(dir, &entries) < 0)
		return err_errno(err, "cannot list %s", dir);
	strv_each(path, &entries) {
		struct stat st;

		if (streq(plan_mount_at(plan, *path)->dest, dir) && lstat(*path, &st) == 0 &&
		    !S_ISLNK(st.st_mode))
			forbid(profile, *path);
	}
	return 0;
}

static int translate(struct profile *profile, const struct jail *jail, struct err *err)
{
	const struct inplace *view = &profile->view;
	const struct plan *plan = jail->spec->plan;

	buf_add_str(&profile->text, fixed_lines);
	if (jail->network == NETWORK_OWN)
		buf_add_str(&profile->text, "net none\n");
	for (size_t i = 0; i < view->grant_count; i++)
		if (add_grant(profile, &view->grants[i], err) < 0)
			return -1;
	for (size_t i = 0; i < plan->mount_count; i++)
		if ((plan->mounts[i].flags & MOUNT_REBUILT) &&
		    forbid_left_out(profile, plan, plan->mounts[i].dest, err) < 0)
			return -1;
	for (size_t i = 0; i < view->hole_count; i++) {
		const char *path = view->holes[i].path;

		if (view->holes[i].step->flags & MOUNT_REBUILT)
			continue;
		if (leads_to_grant(view, path)) {
			err_set(err, "it cannot hide %s and yet show something beneath it", path);
			err_remedy(err, "map less than the whole tree around it");
			return BACKEND_UNAVAILABLE;
		}
		forbid(profile, path);
	}
	verify_hidden(&profile->checks, "/dev/shm");
	verify_hidden(&profile->checks, "/dev/pts");
	if (forbid_rest(profile, "/", err) < 0)
		return -1;
	if (!profile->unsayable)
		return 0;
	err_set(err, "its profiles cannot name the path %s", profile->unsayable);
	err_remedy(err, "use a path without punctuation");
	return BACKEND_UNAVAILABLE;
}

/* firejail cannot empty / or /run. A cover there also goes when its directory is made anew. */
static int check_gaps(const struct policy *policy, struct err *err)
{
	struct gaps gaps = { 0 };

	gaps_note(&gaps, policy, "late-sockets",
		  "reach what the host later adds to /run or at munge's socket, such as a "
		  "restarted munge");
	return gaps_refuse(&gaps, policy, "firejail", err);
}

/* firejail's /dev has all of the host's GPUs, whatever the plan leaves out. */
static int check_devices(const struct plan *plan, struct err *err)
{
	glob_t gpus = { 0 };
	int result = 0;

	(void)glob("/dev/{dri,kfd,nvidia*}", GLOB_BRACE, NULL, &gpus);
	for (size_t i = 0; result == 0 && i < gpus.gl_pathc; i++) {
		auto_free char *real = realpath(gpus.gl_pathv[i], NULL);

		if (!real || plan_shows_host(plan_mount_at(plan, real)))
			continue;
		err_set(err, "it cannot keep out %s, as policy asks", gpus.gl_pathv[i]);
		result = err_remedy(err, "use another backend, or have filesystem.hide and "
					 "enforce.filesystem.devices let every GPU in");
	}
	globfree(&gpus);
	return result;
}

static int start(struct jail *jail, int control, struct err *err)
{
	__attribute__((cleanup(profile_free))) struct profile profile = { 0 };
	auto_free char *program = backend_find_program("firejail", err);
	auto_free char *path = NULL;
	auto_strv struct strv argv = { 0 };
	/* In a PID namespace, firejail confines nothing unless it is told that this is a container.
	 */
	char *const env[] = { "container=lxc", NULL };
	int result;

	if (!program || check_gaps(jail->spec->policy, err) < 0 ||
	    check_devices(jail->spec->plan, err) < 0)
		return BACKEND_UNAVAILABLE;
	if (inplace_build(&profile.view, jail, err) < 0)
		return -1;
	result = translate(&profile, jail, err);
	if (result < 0)
		return result;
	path = stage_write(&jail->stage, "sjail.profile", &profile.text, 0600, err);
	if (!path)
		return -1;
	strv_extend(&argv, (char *[]){ program, "--quiet", "--keep-fd=3", NULL });
	strv_pushf(&argv, "--profile=%s", path);
	strv_pushf(&argv, "%s/libexec/" INIT_NAME, env_get(jail->launch.env.v, RUNTIME_VARIABLE));
	strv_push(&argv, "--init");
	result = reaper_run(jail, control, argv.v, env, -1, err);
	return result < 0 ? result : verify_send(jail, &profile.checks, err);
}

static const char *const differences[] = {
	"hidden paths give EACCES or ENOENT, and the names in / and /run are visible",
	"the home, /tmp and sjail's commands are at other paths: see $HOME, $TMPDIR, "
	"$SJAIL_RUNTIME",
	"/etc/passwd and /etc/group are the host's",
	"a hidden or protected file that is replaced outside ends the jail",
	"Slurm's commands and blocked ones are replaced on PATH only",
	"of the devices, only GPUs pass; /dev/shm does not carry over between a job's steps",
	"a job's tasks are started by the jail's init, so they share one cgroup",
	NULL,
};

const struct backend backend_firejail = {
	.name = "firejail", .differences = differences, .mounts = true, .start = start
};
