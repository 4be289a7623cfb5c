/* The native backend: sjail makes the namespaces itself, and their first process is init. */
#include <fcntl.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "jail/backend/backend.h"
#include "jail/backend/tree.h"
#include "jail/init/init.h"
#include "jail/message.h"

/* No cgroup namespace: programs find their CPU and memory limits through /proc/self/cgroup. */
#define NAMESPACES (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS)

/* Settings that forbid what this backend needs. */
static const struct {
	const char *path, *name, *bad;
	bool network;
} switches[] = {
	{ "user/max_user_namespaces", "user.max_user_namespaces", "0", false },
	{ "kernel/unprivileged_userns_clone", "kernel.unprivileged_userns_clone", "0", false },
	{ "kernel/apparmor_restrict_unprivileged_userns",
	  "kernel.apparmor_restrict_unprivileged_userns", "1", false },
	{ "user/max_mnt_namespaces", "user.max_mnt_namespaces", "0", false },
	{ "user/max_pid_namespaces", "user.max_pid_namespaces", "0", false },
	{ "user/max_ipc_namespaces", "user.max_ipc_namespaces", "0", false },
	{ "user/max_uts_namespaces", "user.max_uts_namespaces", "0", false },
	{ "user/max_net_namespaces", "user.max_net_namespaces", "0", true },
};

static int unavailable(const struct jail *jail, struct err *err)
{
	for (size_t i = 0; i < ARRAY_LEN(switches); i++) {
		auto_free char *path = xasprintf("/proc/sys/%s", switches[i].path);
		auto_buf struct buf value = { 0 };

		if ((switches[i].network && jail->network != NETWORK_OWN) ||
		    file_read(AT_FDCWD, path, &value, 64) < 0 ||
		    !starts_with(buf_str(&value), switches[i].bad))
			continue;
		if (strstr(path, "apparmor"))
			err_remedy(err,
				   "%s is 1: ask your administrator to install sjail's "
				   "AppArmor profile",
				   switches[i].name);
		else
			err_remedy(err, "%s is 0: ask your administrator to raise it",
				   switches[i].name);
		return BACKEND_UNAVAILABLE;
	}
	err_remedy(err, "ask your administrator to allow unprivileged user namespaces");
	return BACKEND_UNAVAILABLE;
}

static int write_setting(const char *path, const char *text, struct err *err)
{
	auto_fd int fd = open(path, O_WRONLY | O_CLOEXEC);

	if (fd < 0 || fd_write_all(fd, text, strlen(text)) < 0)
		return err_errno(err, "cannot write %s", path);
	return 0;
}

static int map_user(uid_t uid, gid_t gid, struct err *err)
{
	auto_free char *users = xasprintf("%u %u 1", uid, uid);
	auto_free char *groups = xasprintf("%u %u 1", gid, gid);

	/* The files of a non-dumpable process belong to root. Nothing runs in the jail yet. */
	prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
	if (write_setting("/proc/self/uid_map", users, err) < 0 ||
	    write_setting("/proc/self/setgroups", "deny", err) < 0)
		return -1;
	return write_setting("/proc/self/gid_map", groups, err);
}

static int raise_loopback(struct err *err)
{
	auto_fd int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { .ifr_name = "lo" };

	request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
	if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0)
		return err_errno(err, "cannot start the jail's loopback interface");
	return 0;
}

static int open_namespaces(const struct jail *jail, int *fds, struct err *err)
{
	/* The user namespace gives the right to join the others. */
	static const char *const names[JAIL_NAMESPACES_MAX] = { "user", "mnt", "pid",
								"ipc",	"uts", "net" };
	int count = JAIL_NAMESPACES_MAX - (jail->network != NETWORK_OWN);

	for (int i = 0; i < count; i++) {
		auto_free char *path = xasprintf("/proc/self/ns/%s", names[i]);

		fds[i] = open(path, O_RDONLY | O_CLOEXEC);
		if (fds[i] < 0)
			return err_errno(err, "cannot open %s", path);
	}
	return count;
}

static int become_init(const struct jail *jail, int control, uid_t uid, gid_t gid, struct err *err)
{
	const struct jail_spec *spec = jail->spec;
	struct policy policy = *spec->policy;
	int namespaces[JAIL_NAMESPACES_MAX], count = 0, result;

	/* If the supervisor has died before this, init finds its connection closed. */
	close(jail->control);
	prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
	if (map_user(uid, gid, err) < 0 ||
	    (jail->network == NETWORK_OWN && raise_loopback(err) < 0))
		return unavailable(jail, err);
	/* A mount that came in later would not be read-only. */
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0) {
		err_errno(err, "cannot change mounts in a user namespace");
		return unavailable(jail, err);
	}
	/* The tree takes the size of each tmpfs from the policy. */
	policy.limits.memory_mb = jail_memory_mb(spec);
	result = tree_build(&jail->built, &policy, jail, err);
	if (result < 0)
		return result;
	if (spec->in_job || jail_needs_relay(jail))
		count = open_namespaces(jail, namespaces, err);
	if (count < 0)
		return -1;
	return init_run(
		&(struct init_spec){ .control = control,
				     .proxy = spec->plan->proxy && jail->network == NETWORK_OWN,
				     .terminal = -1,
				     .shared = namespaces,
				     .shared_count = (size_t)count },
		err);
}

static int start(struct jail *jail, int control, struct err *err)
{
	uid_t uid = geteuid();
	gid_t gid = getegid();
	pid_t pid = process_clone(NAMESPACES | (jail->network == NETWORK_OWN ? CLONE_NEWNET : 0));

	if (pid == 0) {
		bool lacking = become_init(jail, control, uid, gid, err) == BACKEND_UNAVAILABLE;

		message_send_error(control, lacking ? MESSAGE_UNAVAILABLE : MESSAGE_ERROR, err);
		_exit(EXIT_SJAIL);
	}
	if (pid > 0) {
		jail->pid = pid;
		return 0;
	}
	if (errno == EAGAIN || errno == ENOMEM)
		return err_errno(err, "cannot start the jail");
	/* The kernel's word for a namespace limit is "No space left on device". */
	if (errno == ENOSPC)
		err_set(err, "cannot make the jail's namespaces: the limit on them is reached");
	else
		err_errno(err, "cannot make the jail's namespaces");
	return unavailable(jail, err);
}

const struct backend backend_native = {
	.name = "native", .joinable = true, .mounts = true, .own_root = true, .start = start
};
