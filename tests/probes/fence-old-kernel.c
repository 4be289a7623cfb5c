/*
 * fence-old-kernel 5.9|4.18|no-ptrace|no-diag|no-netns COMMAND...
 *
 * Runs a command as if on the first kernel that has both of the fence's doors, with RHEL 8's calls,
 * with kernel.yama.ptrace_scope=3, without sock_diag, or with max_net_namespaces=0.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LEN(array) (sizeof(array) / sizeof((array)[0]))
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define FAIL(errnum) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (errnum))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define NO_CALL(call) LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), FAIL(ENOSYS)
#define NO_FLAG(call, arg, flag, errnum)                                            \
	LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3), LOAD(args[arg]), \
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, flag, 0, 1), FAIL(errnum)

static struct sock_filter first[] = {
	NO_FLAG(SYS_seccomp, 1, 1 << 5, EINVAL),    /* SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV */
	NO_FLAG(SYS_pidfd_open, 1, O_EXCL, EINVAL), /* PIDFD_THREAD */
	ALLOW,
};
static struct sock_filter before[] = {
	NO_FLAG(SYS_seccomp, 1, ~7U, EINVAL),
	NO_CALL(SYS_pidfd_open),
	NO_CALL(SYS_pidfd_getfd),
	NO_CALL(SYS_openat2),
	NO_CALL(SYS_clone3),
	NO_CALL(444), /* landlock_create_ruleset */
	ALLOW,
};
static struct sock_filter no_ptrace[] = {
	NO_FLAG(SYS_pidfd_getfd, 0, ~0U, EPERM),
	NO_FLAG(SYS_process_vm_readv, 0, ~0U, EPERM),
	ALLOW,
};
static struct sock_filter no_diag[] = {
	LOAD(nr),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 3),
	LOAD(args[2]),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NETLINK_SOCK_DIAG, 0, 1),
	FAIL(EPROTONOSUPPORT),
	ALLOW,
};
static struct sock_filter no_netns[] = {
	NO_CALL(SYS_clone3),
	NO_FLAG(SYS_clone, 0, CLONE_NEWNET, ENOSPC),
	NO_FLAG(SYS_unshare, 0, CLONE_NEWNET, ENOSPC),
	ALLOW,
};

static const struct {
	const char *name;
	struct sock_fprog program;
} kernels[] = {
	{ "5.9", { LEN(first), first } },
	{ "4.18", { LEN(before), before } },
	{ "no-ptrace", { LEN(no_ptrace), no_ptrace } },
	{ "no-diag", { LEN(no_diag), no_diag } },
	{ "no-netns", { LEN(no_netns), no_netns } },
};

int main(int argc, char **argv)
{
	for (size_t i = 0; argc > 2 && i < LEN(kernels); i++) {
		if (strcmp(argv[1], kernels[i].name) != 0)
			continue;
		if ((geteuid() != 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0) ||
		    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &kernels[i].program) < 0)
			err(2, "seccomp");
		execvp(argv[2], argv + 2);
		err(127, "%s", argv[2]);
	}
	errx(2, "usage: fence-old-kernel 5.9|4.18|no-ptrace|no-diag|no-netns COMMAND...");
}
