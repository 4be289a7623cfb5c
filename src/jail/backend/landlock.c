/*
 * The Landlock backend, for hosts that allow no namespace at all. Landlock confines files, ptrace
 * and signals; the fence, sockets; the guard, attributes; and seccomp closes what is left.
 */
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "fence/fence.h"
#include "fence/file_guard.h"
#include "jail/backend/backend.h"
#include "jail/backend/gaps.h"
#include "jail/backend/reaper.h"
#include "jail/backend/ruleset.h"
#include "jail/init/init.h"
#include "jail/message.h"

static const char *const plain_devices[] = { "/dev/full",    "/dev/null", "/dev/random",
					     "/dev/urandom", "/dev/tty",  "/dev/zero" };

/* Rights only add up: no step between @path and a writable tree takes that tree's away. */
static bool is_in_writable(const struct plan *plan, const char *path)
{
	for (size_t i = 0; i < plan->mount_count; i++)
		if (plan_shows_host(&plan->mounts[i]) && (plan->mounts[i].flags & MOUNT_WRITABLE) &&
		    path_within(path, plan->mounts[i].dest) && !streq(path, plan->mounts[i].dest))
			return true;
	return false;
}

static const char *find_read_only_in_writable(const struct plan *plan)
{
	for (size_t i = 0; i < plan->mount_count; i++) {
		const struct plan_mount *step = &plan->mounts[i];

		if (plan_shows_host(step) && !(step->flags & (MOUNT_WRITABLE | MOUNT_PROTECTS)) &&
		    is_in_writable(plan, step->dest))
			return step->dest;
	}
	return NULL;
}

static int check_gaps(const struct jail *jail, int abi, struct err *err)
{
	const struct policy *policy = jail->spec->policy;
	const char *unkept = find_read_only_in_writable(jail->spec->plan);
	struct gaps gaps = { 0 };

	gaps_note(&gaps, policy, backend_landlock.gap, "read the command lines of other processes");
	if (abi < LANDLOCK_ABI_SCOPES)
		gaps_note(&gaps, policy, "signals",
			  "signal your other processes (before Linux 6.12)");
	if (unkept) {
		auto_free char *loss = xasprintf("write %s, which is in a writable tree", unkept);

		gaps_note(&gaps, policy, "read-only", loss);
	}
	return gaps_refuse(&gaps, policy, "Landlock", err);
}

/* sjail's own holes in read-only trees are small and fixed, so the ruleset goes around them. */
static int check_holes(const struct plan *plan, const struct inplace *view, struct err *err)
{
	for (size_t i = 0; i < view->hole_count; i++) {
		const struct inplace_path *hole = &view->holes[i];

		if (!is_in_writable(plan, hole->path) && hole->step->layer <= LAYER_PROFILE)
			continue;
		err_set(err, "it cannot hide %s within a tree that the jail may use", hole->path);
		return err_remedy(err, "move it out of that tree, or map less");
	}
	return 0;
}

static int check_host(const struct jail *jail, int abi, struct err *err)
{
	if (abi < 1) {
		err_set(err, "this kernel does not have Landlock enabled");
		return err_remedy(err,
				  "it needs Linux 5.13 or later, with landlock in the lsm= list");
	}
	/* The guard works through seccomp alone. */
	if (fence_available(err) < 0 || fence_notifies(false, err) < 0)
		return err_remedy(err, "use another backend");
	if (jail->network == NETWORK_HOST) {
		err_set(err, "with --net host it cannot keep munge and other sockets out of reach");
		return err_remedy(err, "use --net cluster, or list hosts under network.direct");
	}
	return check_gaps(jail, abi, err);
}

/* /dev/stdout and its kin open the file anew, so it needs a rule with the access that it has. */
static void allow_stdio(const struct ruleset *ruleset)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		struct stat st;

		if (fstat(fd, &st) == 0 && S_ISREG(st.st_mode))
			(void)ruleset_allow(ruleset, fd,
					    fcntl(fd, F_GETFL) & O_ACCMODE ? MOUNT_WRITABLE : 0);
	}
}

/* The host's /dev/pts holds the user's other terminals, so only this one is allowed. */
static int make_terminal(const struct ruleset *ruleset)
{
	auto_fd int master = init_open_terminal();
	auto_fd int slave = -1;

	if (master >= 0)
		slave = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
	return slave < 0 || ruleset_allow(ruleset, slave, MOUNT_DEVICES) < 0 ? -1 :
									       take_fd(&master);
}

static int become_init(const struct ruleset *ruleset, int control, struct err *err)
{
	const struct init_spec spec = { .control = control, .terminal = make_terminal(ruleset) };
	auto_fd int root = -1;

	if (process_drop_privileges(err) < 0)
		return -1;
	if (ruleset_enforce(ruleset) < 0)
		return err_errno(err, "cannot enforce the Landlock ruleset");
	root = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (root >= 0 || errno != EACCES)
		return err_set(err, "it did not confine the jail: / is still readable");
	return init_run(&spec, err);
}

static pid_t start_init(const struct jail *jail, int control, void *ruleset, struct err *err)
{
	pid_t pid = fork();

	(void)jail;
	if (pid != 0)
		return pid < 0 ? err_errno(err, "cannot start the jail") : pid;
	become_init(ruleset, control, err);
	message_send_error(control, MESSAGE_UNAVAILABLE, err);
	_exit(EXIT_SJAIL);
}

/*
 * Outside the jail, tasks find their jails in /dev/shm, and links there say whose a listener is. So
 * the jail may plant no link in it, and connect to none of its sockets.
 */
static int share_memory(const struct ruleset *ruleset, struct guard *guard, struct err *err)
{
	auto_fd int fd = open("/dev/shm", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	if (fd < 0 || ruleset_allow_plain_files(ruleset, fd) < 0)
		return err_errno(err, "cannot allow /dev/shm");
	strv_push(&guard->writable, "/dev/shm");
	return 0;
}

static int confine(struct jail *jail, int control, int abi, struct inplace *view, struct err *err)
{
	struct ruleset ruleset = { .fd = -1 };
	struct guard guard = { 0 };
	int result;

	for (size_t i = 0; i < view->grant_count; i++) {
		strv_push(&guard.visible, view->grants[i].path);
		if (view->grants[i].flags == MOUNT_WRITABLE)
			strv_push(&guard.writable, view->grants[i].path);
	}
	for (size_t i = 0; i < view->hole_count; i++)
		strv_push(&guard.hidden, view->holes[i].path);
	inplace_grant(view, "/proc", 0);
	for (size_t i = 0; i < ARRAY_LEN(plain_devices); i++)
		inplace_grant(view, plain_devices[i], MOUNT_DEVICES);
	result = ruleset_build(&ruleset, abi, view, err);
	if (result == 0 && gap_is_accepted(jail->spec->policy, "shared-memory"))
		result = share_memory(&ruleset, &guard, err);
	if (result == 0) {
		if (!jail->spec->in_job)
			allow_stdio(&ruleset);
		result = reaper_start(jail, control, start_init, &ruleset, &guard, err);
	}
	fd_release(&ruleset.fd);
	strv_free(&guard.visible);
	strv_free(&guard.hidden);
	strv_free(&guard.writable);
	return result;
}

static int start(struct jail *jail, int control, struct err *err)
{
	auto_inplace struct inplace view = { 0 };
	int abi = ruleset_abi();

	if (check_host(jail, abi, err) < 0)
		return BACKEND_UNAVAILABLE;
	if (inplace_build(&view, jail, err) < 0)
		return -1;
	if (check_holes(jail->spec->plan, &view, err) < 0)
		return BACKEND_UNAVAILABLE;
	jail->network = NETWORK_FENCED;
	jail->filter.shared_host = true;
	jail->filter.no_blind_truncation = abi < LANDLOCK_ABI_TRUNCATE;
	jail->filter.no_unix_datagrams = abi < LANDLOCK_ABI_SOCKET_FILES;
	return confine(jail, control, abi, &view, err);
}

static const char *const differences[] = {
	"other paths give EACCES, not ENOENT; stat(2) still shows that they exist",
	"the home, /tmp and sjail's commands are at other paths: see $HOME, $TMPDIR, "
	"$SJAIL_RUNTIME",
	"protected files are writable; sjail only reports changes to them",
	"/etc/passwd and /etc/group are the host's",
	"Slurm's commands and blocked ones are replaced on PATH only",
	"there is no /dev/shm (without the gap shared-memory), System V IPC or new terminal",
	"other users of the node can connect to ports that the jail listens on",
	"a job's tasks are started by the jail's init, so they share one cgroup",
	NULL,
};

const struct backend backend_landlock = { .name = "landlock",
					  .gap = "process-list",
					  .differences = differences,
					  .always_fenced = true,
					  .start = start };
