/*
 * No call in the list takes a path, makes or aims a socket, starts a process or names another one.
 * The rest fail with EPERM rather than kill, since libc and OpenSSL try files that they can do
 * without.
 */
#include "proxy/network/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/mem.h"

#define IS(arg, value)                         \
	{                                      \
		(arg), SCMP_CMP_EQ, (value), 0 \
	}
#define HAS(arg, bits)                                    \
	{                                                 \
		(arg), SCMP_CMP_MASKED_EQ, (bits), (bits) \
	}
#define LACKS(arg, bits)                             \
	{                                            \
		(arg), SCMP_CMP_MASKED_EQ, (bits), 0 \
	}

/* By name, because an architecture may lack some. */
static const char *const free_calls[] = {
	"accept4",
	"brk",
	"clock_gettime",
	"clock_nanosleep",
	"close",
	"exit",
	"exit_group",
	"futex",
	"getpid",
	"getrandom",
	"gettid",
	"gettimeofday",
	"madvise",
	"mremap",
	"munmap",
	"nanosleep",
	"pipe2",
	"poll",
	"ppoll",
	"read",
	"recv",
	"recvfrom",
	"recvmsg",
	"restart_syscall",
	"rseq",
	"rt_sigaction",
	"rt_sigprocmask",
	"rt_sigreturn",
	"sched_yield",
	"set_robust_list",
	"shutdown",
	"sigaltstack",
	"splice",
	"time",
	"write",
#ifdef __SANITIZE_ADDRESS__
	"sched_getaffinity",
#endif
};

struct limited_call {
	const char *name;
	unsigned int count;
	struct scmp_arg_cmp conditions[2];
};

static const struct limited_call limited_calls[] = {
	{ "clone", 1, { HAS(0, CLONE_THREAD) } },
	{ "mmap", 1, { LACKS(2, PROT_EXEC) } },
	{ "mprotect", 1, { LACKS(2, PROT_EXEC) } },
	/* With MSG_FASTOPEN, sending connects. */
	{ "send", 1, { LACKS(3, MSG_FASTOPEN) } },
	{ "sendto", 2, { LACKS(3, MSG_FASTOPEN), IS(4, 0) } },
	{ "sendmsg", 1, { LACKS(2, MSG_FASTOPEN) } },
	{ "setsockopt", 2, { IS(1, IPPROTO_TCP), IS(2, TCP_NODELAY) } },
	/* Others of these two have signals sent to any process. */
	{ "fcntl", 1, { IS(1, F_SETFL) } },
	{ "fcntl", 1, { IS(1, F_SETPIPE_SZ) } },
	{ "ioctl", 1, { IS(1, SIOCATMARK) } },
};

static int add_rule(scmp_filter_ctx filter, uint32_t action, const struct limited_call *call)
{
	int number = seccomp_syscall_resolve_name(call->name);

	if (number == __NR_SCMP_ERROR)
		return -ENOSYS;
	return seccomp_rule_add_array(filter, action, number, call->count, call->conditions);
}

static int add_rules(scmp_filter_ctx filter)
{
	const struct limited_call own_signal = { "tgkill", 1, { IS(0, (scmp_datum_t)getpid()) } };
	/* Its flags are out of a filter's sight. On ENOSYS, libc falls back to clone. */
	int fault = add_rule(filter, SCMP_ACT_ERRNO(ENOSYS),
			     &(struct limited_call){ .name = "clone3" });

	fault = fault ?: add_rule(filter, SCMP_ACT_ALLOW, &own_signal);
	for (size_t i = 0; !fault && i < ARRAY_LEN(free_calls); i++)
		fault = add_rule(filter, SCMP_ACT_ALLOW,
				 &(struct limited_call){ .name = free_calls[i] });
	for (size_t i = 0; !fault && i < ARRAY_LEN(limited_calls); i++)
		fault = add_rule(filter, SCMP_ACT_ALLOW, &limited_calls[i]);
	/* Where there is socketcall(2), libseccomp opens it too, and its arguments are out of
	 * sight. */
	return fault ?:
		       add_rule(filter, SCMP_ACT_ERRNO(ENOSYS),
				&(struct limited_call){ .name = "socketcall" });
}

int confine_network_side(struct err *err)
{
	scmp_filter_ctx filter;
	int fault;

	if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return err_errno(err, "cannot give up privileges");
	filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	if (!filter)
		return err_set(err, "cannot make a seccomp filter");
	fault = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) ?:
			add_rules(filter)						 ?:
			seccomp_load(filter);
	seccomp_release(filter);
	if (fault == 0)
		return 0;
	errno = -fault;
	err_errno(err, "cannot load its seccomp filter");
	return err_remedy(err, "run `sjail --doctor` outside the jail");
}
