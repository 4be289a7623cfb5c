#include "jail/seccomp/rules.h"

#include <errno.h>
#include <seccomp.h>

#include "base/mem.h"
#include "base/text.h"

#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

const struct filter_group filter_groups[] = {
	{ FILTER_NO_NETWORK, TEST_NOT_LOCAL, EAFNOSUPPORT, "the network", NAMES("socket") },
	{ FILTER_NO_UNIX_DATAGRAMS, TEST_UNIX_DATAGRAM, EAFNOSUPPORT, "sends without connecting",
	  NAMES("socket", "socketpair") },
	{ FILTER_NO_BLIND_TRUNCATION, TEST_OPEN_TRUNCATES, EACCES, "empties any file",
	  NAMES("open") },
	{ FILTER_NO_BLIND_TRUNCATION, TEST_OPENAT_TRUNCATES, EACCES, "empties any file",
	  NAMES("openat") },
	{ FILTER_NO_BLIND_TRUNCATION, TEST_ALWAYS, ENOSYS, "hides its flags", NAMES("openat2") },
	{ FILTER_SHARED_HOST, TEST_FILE_FLAGS, EPERM, "changes any file's flags", NAMES("ioctl") },
	{ FILTER_EVERY_PROFILE, TEST_FAMILY, EAFNOSUPPORT, "families that escape a namespace",
	  NAMES("socket", "socketpair") },
	{ FILTER_EVERY_PROFILE, TEST_SOCKETCALL, ENOSYS, "hides the socket's family",
	  NAMES("socketcall") },
	{ FILTER_EVERY_PROFILE, TEST_TERMINAL_INPUT, EPERM, "types into a terminal",
	  NAMES("ioctl") },
	{ FILTER_EVERY_PROFILE, TEST_ALWAYS, ENOSYS, "makes calls that no filter sees",
	  NAMES("io_uring_setup", "io_uring_enter", "io_uring_register") },
	{ FILTER_EVERY_PROFILE, TEST_ALWAYS, ENOSYS, "keyrings hold the user's credentials",
	  NAMES("add_key", "keyctl", "request_key") },
	{ FILTER_EVERY_PROFILE, TEST_ALWAYS, EPERM, "a common way to attack the kernel",
	  NAMES("bpf", "modify_ldt", "vm86", "vm86old", "uselib") },
	/* libfabric watches registered memory with the user-mode kind, which stalls no kernel code.
	 */
	{ FILTER_STRICT, TEST_ALWAYS, EPERM, "a common way to attack the kernel",
	  NAMES("userfaultfd") },
	{ FILTER_EVERY_PROFILE, TEST_KERNEL_FAULTS, EPERM,
	  "stalls the kernel, unless user-mode only", NAMES("userfaultfd") },
	{ FILTER_EVERY_PROFILE, TEST_ALWAYS, EPERM, "reaches files without a path",
	  NAMES("open_by_handle_at", "fanotify_init", "lookup_dcookie") },
	{ FILTER_EVERY_PROFILE, TEST_ALWAYS, EPERM, "administers the machine",
	  NAMES("acct", "clock_settime", "clock_settime64", "delete_module", "finit_module",
		"init_module", "ioperm", "iopl", "kexec_file_load", "kexec_load", "reboot",
		"settimeofday", "stime", "swapoff", "swapon", "syslog", "vhangup", "_sysctl") },

	{ FILTER_UNLESS_NESTED, TEST_NAMESPACE_FLAGS, EPERM, "makes namespaces",
	  NAMES("clone", "unshare") },
	/* From Linux 7.1. In such a namespace, the jail's mount points could be renamed. */
	{ FILTER_EVERY_PROFILE, TEST_EMPTY_NAMESPACE, EPERM, "leaves the jail's mounts behind",
	  NAMES("unshare") },
	{ FILTER_EVERY_PROFILE, TEST_ALWAYS, ENOSYS, "hides its flags; libc falls back to clone",
	  NAMES("clone3") },
	{ FILTER_UNLESS_NESTED, TEST_ALWAYS, EPERM, "changes namespaces",
	  NAMES("setns", "sethostname", "setdomainname") },
	{ FILTER_UNLESS_NESTED, TEST_ALWAYS, EPERM, "changes mounts",
	  NAMES("chroot", "fsconfig", "fsmount", "fsopen", "fspick", "mount", "mount_setattr",
		"move_mount", "open_tree", "open_tree_attr", "pivot_root", "umount", "umount2") },

	{ FILTER_STRICT, TEST_ALWAYS, EPERM, "looks into other processes",
	  NAMES("kcmp", "perf_event_open", "pidfd_getfd", "process_madvise", "process_vm_readv",
		"process_vm_writev", "ptrace") },
	{ FILTER_STRICT, TEST_PERSONA, EPERM, "turns off address randomisation",
	  NAMES("personality") },

	{ FILTER_SHARED_HOST, TEST_ALWAYS, ENOSYS, "reaches the IPC objects of other programs",
	  NAMES("ipc", "mq_open", "mq_unlink", "msgctl", "msgget", "msgrcv", "msgsnd", "semctl",
		"semget", "semop", "semtimedop", "semtimedop_time64", "shmat", "shmctl") },
	/* UCX asks for huge pages this way, and prints any error but the one that it expects. */
	{ FILTER_SHARED_HOST, TEST_ALWAYS, EPERM, "reaches the shared memory of other programs",
	  NAMES("shmget") },
	{ FILTER_SHARED_HOST, TEST_ALWAYS, ENOSYS, "changes attributes behind the guard's back",
	  NAMES("fchmodat2", "file_setattr", "removexattrat", "setxattrat") },
	{ FILTER_SHARED_HOST, TEST_OTHER_PROCESS, EPERM, "changes other processes",
	  NAMES("prlimit64", "sched_setattr", "sched_setparam", "sched_setscheduler") },
	{ FILTER_SHARED_HOST, TEST_OTHER_PRIORITY, EPERM, "changes other processes",
	  NAMES("setpriority") },
	{ FILTER_SHARED_HOST, TEST_OTHER_IOPRIO, EPERM, "changes other processes",
	  NAMES("ioprio_set") },
};
const size_t filter_group_count = ARRAY_LEN(filter_groups);

/* Calls that libseccomp 2.5.0 does not know. They have one number on every architecture. */
static const struct {
	const char *name;
	int number;
} recent_calls[] = {
	{ "close_range", 436 },
	{ "openat2", 437 },
	{ "pidfd_getfd", 438 },
	{ "faccessat2", 439 },
	{ "process_madvise", 440 },
	{ "epoll_pwait2", 441 },
	{ "mount_setattr", 442 },
	{ "quotactl_fd", 443 },
	{ "landlock_create_ruleset", 444 },
	{ "landlock_add_rule", 445 },
	{ "landlock_restrict_self", 446 },
	{ "memfd_secret", 447 },
	{ "process_mrelease", 448 },
	{ "futex_waitv", 449 },
	{ "set_mempolicy_home_node", 450 },
	{ "cachestat", 451 },
	{ "fchmodat2", 452 },
	{ "map_shadow_stack", 453 },
	{ "futex_wake", 454 },
	{ "futex_wait", 455 },
	{ "futex_requeue", 456 },
	{ "statmount", 457 },
	{ "listmount", 458 },
	{ "lsm_get_self_attr", 459 },
	{ "lsm_set_self_attr", 460 },
	{ "lsm_list_modules", 461 },
	{ "mseal", 462 },
	{ "setxattrat", 463 },
	{ "getxattrat", 464 },
	{ "listxattrat", 465 },
	{ "removexattrat", 466 },
	{ "open_tree_attr", 467 },
	{ "file_getattr", 468 },
	{ "file_setattr", SYSCALL_LAST_KNOWN },
};

/* On i386 libseccomp maps these to socketcall(2) and ipc(2), but they have numbers too. */
static const char *const i386_socket_calls[] = {
	"socket",  "socketpair", "bind",       "connect",     "listen",
	"accept4", "getsockopt", "setsockopt", "getsockname", "getpeername",
	"sendto",  "sendmsg",	 "recvfrom",   "recvmsg",     "shutdown",
};
#define I386_SOCKET 359

int filter_syscall_number(uint32_t arch, const char *name)
{
	int number = seccomp_syscall_resolve_name_arch(arch, name);

	if (number >= 0)
		return number;
	for (size_t i = 0; number == __NR_SCMP_ERROR && i < ARRAY_LEN(recent_calls); i++)
		if (streq(name, recent_calls[i].name))
			return recent_calls[i].number;
	for (size_t i = 0; arch == SCMP_ARCH_X86 && i < ARRAY_LEN(i386_socket_calls); i++)
		if (streq(name, i386_socket_calls[i]))
			return I386_SOCKET + (int)i;
	return -1;
}

bool filter_group_holds(const struct filter_group *group, const struct filter_spec *spec)
{
	switch (group->scope) {
	case FILTER_UNLESS_NESTED:
		return spec->profile != SECCOMP_NESTED;
	case FILTER_STRICT:
		return spec->profile == SECCOMP_STRICT;
	case FILTER_NO_NETWORK:
		return spec->no_network;
	case FILTER_SHARED_HOST:
		return spec->shared_host;
	case FILTER_NO_BLIND_TRUNCATION:
		return spec->no_blind_truncation;
	case FILTER_NO_UNIX_DATAGRAMS:
		return spec->no_unix_datagrams;
	case FILTER_EVERY_PROFILE:
		break;
	}
	return true;
}

static const char *describe_test(enum filter_test test)
{
	static const char *const texts[TEST_OTHER_IOPRIO + 1] = {
		[TEST_NAMESPACE_FLAGS] = "with a CLONE_NEW* flag",
		[TEST_EMPTY_NAMESPACE] = "with UNSHARE_EMPTY_MNTNS",
		[TEST_TERMINAL_INPUT] = "TIOCSTI, TIOCLINUX, TIOCCONS and TIOCSETD",
		[TEST_FAMILY] = "families other than Unix, IPv4, IPv6 and netlink",
		[TEST_SOCKETCALL] = "making a socket",
		[TEST_PERSONA] = "any change",
		[TEST_KERNEL_FAULTS] = "without UFFD_USER_MODE_ONLY",
	};

	return texts[test];
}

static const char *errno_name(int errnum)
{
	return errnum == EPERM ? "EPERM" : errnum == ENOSYS ? "ENOSYS" : "EAFNOSUPPORT";
}

static void add_row(struct filter_row **rows, size_t *count, struct filter_row row)
{
	if (filter_syscall_number(SCMP_ARCH_NATIVE, row.name) < 0)
		return;
	for (size_t i = 0; i < *count; i++)
		if (streq((*rows)[i].name, row.name))
			return;
	*ARRAY_PUSH(*rows, *count) = row;
}

static int compare_rows(const void *a, const void *b)
{
	return strcmp(((const struct filter_row *)a)->name, ((const struct filter_row *)b)->name);
}

size_t filter_list(enum seccomp_profile profile, const struct rules *deny, struct filter_row **rows)
{
	const struct filter_spec spec = { .profile = profile };
	size_t count = 0;

	*rows = NULL;
	for (size_t i = 0; deny && i < deny->n; i++)
		add_row(rows, &count,
			(struct filter_row){ deny->v[i].value, NULL, "EPERM", "seccomp.deny" });
	for (size_t i = 0; i < filter_group_count; i++) {
		const struct filter_group *group = &filter_groups[i];

		if (!filter_group_holds(group, &spec))
			continue;
		for (const char *const *name = group->names; *name; name++)
			add_row(rows, &count,
				(struct filter_row){ *name, describe_test(group->test),
						     errno_name(group->errnum), group->why });
	}
	if (*rows)
		qsort(*rows, count, sizeof(**rows), compare_rows);
	return count;
}
