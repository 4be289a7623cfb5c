/*
 * No list lets a process run a program, start a process, signal another, map code, or open a file
 * to read or write it. Other calls fail with EPERM rather than kill, since libc tries files that it
 * can do without.
 */
#include "fence/allow_list.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/mem.h"
#include "fence/entry.h"

#define TERMINAL_GET_2 0x802c542a /* TCGETS2, which newer versions of isatty(3) use */

/* clang-format off */
#define IS(arg, value) { arg, SCMP_CMP_MASKED_EQ, UINT32_MAX, (uint32_t)(value) }
#define HAS(arg, bits) { arg, SCMP_CMP_MASKED_EQ, bits, bits }
#define LACKS(arg, bits) { arg, SCMP_CMP_MASKED_EQ, bits, 0 }
#define SECCOMP_REQUEST(arg) { arg, SCMP_CMP_MASKED_EQ, 0xff00, '!' << 8 }
#define ANY { 0 }
/* clang-format on */
#define FROM(list) (~0U << (list))
#define ONLY(list) (1U << (list))

static const struct allowed {
	unsigned int lists;
	int call;
	struct scmp_arg_cmp when;
} allowed[] = {
	{ FROM(ALLOW_MAKER), SYS_brk, ANY },
	{ FROM(ALLOW_MAKER), SYS_clock_gettime, ANY },
	{ FROM(ALLOW_MAKER), SYS_close, ANY },
	{ FROM(ALLOW_MAKER), SYS_exit_group, ANY },
	{ FROM(ALLOW_MAKER), SYS_futex, ANY },
	{ FROM(ALLOW_MAKER), SYS_madvise, ANY },
	{ FROM(ALLOW_MAKER), SYS_mmap, LACKS(2, PROT_EXEC) },
	{ FROM(ALLOW_MAKER), SYS_mprotect, LACKS(2, PROT_EXEC) },
	{ FROM(ALLOW_MAKER), SYS_mremap, ANY },
	{ FROM(ALLOW_MAKER), SYS_munmap, ANY },
	{ FROM(ALLOW_MAKER), SYS_ppoll, ANY },
	{ FROM(ALLOW_MAKER), SYS_recvmsg, ANY },
	{ FROM(ALLOW_MAKER), SYS_restart_syscall, ANY },
	{ FROM(ALLOW_MAKER), SYS_sendmsg, ANY },
	{ ONLY(ALLOW_MAKER) | FROM(ALLOW_FENCE), SYS_socket, IS(0, AF_UNIX) },
	{ ONLY(ALLOW_MAKER) | FROM(ALLOW_FENCE), SYS_socketpair, IS(0, AF_UNIX) },
#ifdef __SANITIZE_ADDRESS__
	{ FROM(ALLOW_MAKER), SYS_sigaltstack, ANY },
#endif

	{ FROM(ALLOW_RELAY), SYS_accept4, ANY },
	{ FROM(ALLOW_RELAY), SYS_bind, ANY },
	{ FROM(ALLOW_RELAY), SYS_clone, HAS(0, CLONE_THREAD) },
	{ FROM(ALLOW_RELAY), SYS_connect, ANY },
	{ FROM(ALLOW_RELAY), SYS_exit, ANY },
	{ FROM(ALLOW_RELAY), SYS_getpid, ANY },
	{ FROM(ALLOW_RELAY), SYS_getrandom, ANY },
	{ FROM(ALLOW_RELAY), SYS_getsockname, ANY },
	{ FROM(ALLOW_RELAY), SYS_gettid, ANY },
	{ FROM(ALLOW_RELAY), SYS_read, ANY },
	{ FROM(ALLOW_RELAY), SYS_recvfrom, ANY },
	{ FROM(ALLOW_RELAY), SYS_rseq, ANY },
	{ FROM(ALLOW_RELAY), SYS_rt_sigaction, ANY },
	{ FROM(ALLOW_RELAY), SYS_rt_sigprocmask, ANY },
	{ FROM(ALLOW_RELAY), SYS_rt_sigreturn, ANY },
	{ FROM(ALLOW_RELAY), SYS_sched_getaffinity, ANY },
	{ FROM(ALLOW_RELAY), SYS_sched_yield, ANY },
	{ FROM(ALLOW_RELAY), SYS_sendto, ANY },
	{ FROM(ALLOW_RELAY), SYS_set_robust_list, ANY },
	{ FROM(ALLOW_RELAY), SYS_setsockopt, ANY },
	{ FROM(ALLOW_RELAY), SYS_shutdown, ANY },
	{ FROM(ALLOW_RELAY), SYS_sigaltstack, ANY },
	{ FROM(ALLOW_RELAY), SYS_socket, IS(0, AF_INET) },
	{ FROM(ALLOW_RELAY), SYS_socket, IS(0, AF_INET6) },
	{ FROM(ALLOW_RELAY), SYS_socket, IS(0, AF_NETLINK) },
	{ FROM(ALLOW_RELAY), SYS_write, ANY },
	/* A stream pair cannot be aimed anew, so the relay reaches no Unix socket. */
	{ ONLY(ALLOW_RELAY), SYS_socketpair, IS(1, SOCK_STREAM | SOCK_CLOEXEC) },

	{ FROM(ALLOW_FENCE), SYS_epoll_create1, ANY },
	{ FROM(ALLOW_FENCE), SYS_epoll_ctl, ANY },
	{ FROM(ALLOW_FENCE), SYS_epoll_pwait, ANY },
	{ FROM(ALLOW_FENCE), SYS_fcntl, IS(1, F_DUPFD_CLOEXEC) },
	{ FROM(ALLOW_FENCE), SYS_fcntl, IS(1, F_SETFL) },
	{ FROM(ALLOW_FENCE), SYS_fstat, ANY },
	{ FROM(ALLOW_FENCE), SYS_getpeername, ANY },
	{ FROM(ALLOW_FENCE), SYS_getsockopt, ANY },
	{ FROM(ALLOW_FENCE), SYS_getuid, ANY },
	{ FROM(ALLOW_FENCE), SYS_ioctl, SECCOMP_REQUEST(1) },
	{ FROM(ALLOW_FENCE), SYS_ioctl, IS(1, SIOCGIFINDEX) },
	{ FROM(ALLOW_FENCE), SYS_ioctl, IS(1, SIOCGIFNAME) },
	{ FROM(ALLOW_FENCE), SYS_ioctl, IS(1, SIOCGSKNS) },
	{ FROM(ALLOW_FENCE), SYS_ioctl, IS(1, TCGETS) },
	{ FROM(ALLOW_FENCE), SYS_ioctl, IS(1, TERMINAL_GET_2) },
	{ FROM(ALLOW_FENCE), SYS_landlock_create_ruleset, ANY }, /* to ask its version */
	{ FROM(ALLOW_FENCE), SYS_listen, ANY },
	{ FROM(ALLOW_FENCE), SYS_newfstatat, ANY },
	{ FROM(ALLOW_FENCE), SYS_openat, HAS(2, O_PATH) },
	{ FROM(ALLOW_FENCE), SYS_pidfd_getfd, ANY },
	{ FROM(ALLOW_FENCE), SYS_pidfd_open, ANY },
	{ FROM(ALLOW_FENCE), SYS_process_vm_readv, ANY },
	{ FROM(ALLOW_FENCE), SYS_pwrite64, ANY },
	{ FROM(ALLOW_FENCE), SYS_readlinkat, ANY },

	{ FROM(ALLOW_GUARD), SYS_fchmodat, ANY },
	{ FROM(ALLOW_GUARD), SYS_fchownat, ANY },
	{ FROM(ALLOW_GUARD), SYS_removexattr, ANY },
	{ FROM(ALLOW_GUARD), SYS_sched_setaffinity, ANY },
	{ FROM(ALLOW_GUARD), SYS_setxattr, ANY },
	{ FROM(ALLOW_GUARD), SYS_truncate, ANY },
	{ FROM(ALLOW_GUARD), SYS_utimensat, ANY },

#ifdef __x86_64__ /* libc prefers these older forms */
	{ FROM(ALLOW_MAKER), SYS_poll, ANY },
	{ FROM(ALLOW_RELAY), SYS_time, ANY },
	{ FROM(ALLOW_FENCE), SYS_epoll_wait, ANY },
	{ FROM(ALLOW_FENCE), SYS_readlink, ANY },
	{ FROM(ALLOW_FENCE), SYS_stat, ANY },
	{ FROM(ALLOW_GUARD), SYS_chmod, ANY },
#endif
};

static int add_rules(scmp_filter_ctx filter, enum allow_list list)
{
	const struct scmp_arg_cmp own_process = IS(0, getpid());
	/* Its flags are out of a filter's sight. On ENOSYS, libc falls back to clone. */
	int fault = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SYS_clone3, 0);

	fault = fault ?:
			seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, SYS_tgkill, 1, &own_process);
	for (const struct allowed *row = allowed; !fault && row < allowed + ARRAY_LEN(allowed);
	     row++)
		if (row->lists & ONLY(list))
			fault = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, row->call,
						       row->when.op != 0, &row->when);
	return fault;
}

/* libseccomp sets no_new_privs as it loads. */
int allow_list_load(enum allow_list list, struct err *err)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	int fault = filter ? add_rules(filter, list) : -ENOMEM;

	fault = fault ?: seccomp_load(filter);
	seccomp_release(filter);
	if (fault == 0)
		return 0;
	errno = -fault;
	err_errno(err, "cannot load the seccomp filter of the fence's process");
	return err_remedy(err, "run `sjail --doctor` outside the jail");
}
