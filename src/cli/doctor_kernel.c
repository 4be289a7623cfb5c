#include "cli/doctor_kernel.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "base/text.h"
#include "cli/checklist.h"
#include "fence/fence.h"

#define KERNEL_FLOOR "4.18"

static bool setting_is(const char *name, const char *value)
{
	auto_free char *path = xasprintf("/proc/sys/%s", name);
	auto_free char *line = xasprintf("%s\n", value);
	auto_buf struct buf text = { 0 };

	return file_read(AT_FDCWD, path, &text, 64) == 0 && streq(buf_str(&text), line);
}

static int write_self(const char *name, const char *text, struct err *err)
{
	auto_free char *path = xasprintf("/proc/self/%s", name);
	auto_fd int fd = open(path, O_WRONLY | O_CLOEXEC);

	if (fd < 0 || fd_write_all(fd, text, strlen(text)) < 0)
		return err_errno(err, "cannot write %s", path);
	return 0;
}

static int enter_user_namespace(struct err *err)
{
	auto_free char *uids = xasprintf("%u %u 1", geteuid(), geteuid());
	auto_free char *gids = xasprintf("%u %u 1", getegid(), getegid());

	if (unshare(CLONE_NEWUSER) < 0)
		return err_errno(err, "cannot make a user namespace");
	if (write_self("setgroups", "deny", err) < 0 || write_self("uid_map", uids, err) < 0)
		return -1;
	return write_self("gid_map", gids, err);
}

static int mount_proc(struct err *err)
{
	if (mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
		return err_errno(err, "cannot mount a new /proc");
	return 0;
}

/* AppArmor lets the namespace be made and refuses a later step, so the whole sequence is tried. */
static int probe_namespaces(struct err *err)
{
	if (enter_user_namespace(err) < 0)
		return -1;
	if (unshare(CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS) < 0)
		return err_errno(err, "cannot make mount, PID, IPC and UTS namespaces");
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
	    mount("tmpfs", "/dev", "tmpfs", 0, NULL) < 0)
		return err_errno(err, "cannot mount in a user namespace");
	return spawn_probe(mount_proc, err);
}

static int probe_network(struct err *err)
{
	struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	auto_fd int fd = -1;

	if (enter_user_namespace(err) < 0)
		return -1;
	if (unshare(CLONE_NEWNET) < 0)
		return err_errno(err, "cannot make a network namespace");
	fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0)
		return err_errno(err, "cannot bring up the loopback interface");
	return 0;
}

static bool apparmor_restricts(void)
{
	return setting_is("kernel/apparmor_restrict_unprivileged_userns", "1");
}

static void advise_namespaces(struct json_object *list)
{
	static const char *const kinds[] = { "user", "mnt", "pid", "ipc", "uts" };

	for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
		auto_free char *name = xasprintf("user/max_%s_namespaces", kinds[i]);

		if (setting_is(name, "0")) {
			checklist_fix(list, "ask your administrator to raise the sysctl user.%s",
				      name + 5);
			return;
		}
	}
	if (setting_is("kernel/unprivileged_userns_clone", "0"))
		checklist_fix(list,
			      "ask your administrator to set kernel.unprivileged_userns_clone=1");
	else if (apparmor_restricts())
		checklist_fix(list, "see the next finding");
	else
		checklist_fix(
			list,
			"run sjail outside any container or chroot, or try another --backend");
}

static bool check_namespaces(struct json_object *list)
{
	struct err err = { 0 };
	bool work = spawn_probe(probe_namespaces, &err) == 0;

	if (work) {
		checklist_add(list, FINDING_OK, "user namespaces",
			      "work, with mounts and a new /proc");
	} else {
		checklist_add_err(list, FINDING_FAIL, "user namespaces", &err);
		advise_namespaces(list);
	}
	if (!apparmor_restricts()) {
		checklist_add(list, FINDING_OK, "AppArmor", "does not restrict user namespaces");
	} else if (work) {
		checklist_add(list, FINDING_OK, "AppArmor",
			      "restricts user namespaces, but not sjail's");
	} else {
		checklist_add(list, FINDING_FAIL, "AppArmor", "restricts user namespaces");
		checklist_fix(list,
			      "ask your administrator to copy " PKGDATADIR "/apparmor/sjail to "
			      "/etc/apparmor.d and run: apparmor_parser -r /etc/apparmor.d/sjail");
	}
	return work;
}

void doctor_check_fence(struct json_object *list)
{
	struct err err = { 0 };

	if (fence_available(&err) < 0) {
		checklist_add_err(list, FINDING_WARN, "fence", &err);
		return;
	}
	if (fence_notifies(true, &err) == 0)
		checklist_add(list, FINDING_OK, "fence",
			      "works on this host, for static programs too");
	else
		checklist_add(
			list, FINDING_NOTE, "fence",
			"works on this host, but static programs cannot connect through it: %s",
			err.cause);
	if (fence_sees_abstract_sockets(&err) < 0)
		checklist_add_err(list, FINDING_WARN, "abstract sockets", &err);
}

static void check_network(struct json_object *list, bool has_namespaces)
{
	struct err network = { 0 }, fence = { 0 };
	bool has_fence = fence_available(&fence) == 0;

	if (has_namespaces && spawn_probe(probe_network, &network) == 0) {
		checklist_add(list, FINDING_OK, "network namespaces", "work");
	} else if (has_namespaces) {
		checklist_add(list, has_fence ? FINDING_NOTE : FINDING_FAIL, "network namespaces",
			      "%s%s", network.cause,
			      has_fence ? "; the network filter is used instead" : "");
		if (!has_fence)
			checklist_fix(list, "ask your administrator to raise the sysctl "
					    "user.max_net_namespaces");
	}
	doctor_check_fence(list);
}

void doctor_check_kernel(struct json_object *list)
{
	struct utsname host = { 0 };

	if (uname(&host) == 0 && strverscmp(host.release, KERNEL_FLOOR) >= 0) {
		checklist_add(list, FINDING_OK, "kernel", "Linux %s", host.release);
	} else {
		checklist_add(list, FINDING_FAIL, "kernel", "Linux %s is too old", host.release);
		checklist_fix(list, "use a host with Linux " KERNEL_FLOOR " or later");
	}
	/* Only a kernel that has filters goes as far as reading this one. */
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL, 0, 0) < 0 && errno == EFAULT) {
		checklist_add(list, FINDING_OK, "seccomp", "filters work");
	} else {
		checklist_add(list, FINDING_FAIL, "seccomp",
			      "the kernel has no system call filters");
		checklist_fix(list, "use a kernel built with CONFIG_SECCOMP_FILTER");
	}
	check_network(list, check_namespaces(list));
}
