/* The jail's half of the fence: the seccomp filter. */
#include "fence/entry.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "base/wire.h"
#include "fence/fence.h"

#define ALLOW SECCOMP_RET_ALLOW
#define ASK SECCOMP_RET_USER_NOTIF
#define FAIL(errnum) (SECCOMP_RET_ERRNO | (errnum))

#define TESTS_MAX 3
#define EXTRA_CALLS_MAX 64
#define PROGRAM_MAX 768
#define SOCKET_TYPE_MASK 0xf

/* These have one number on every architecture. */
#define NR_IO_URING_SETUP 425
#define NR_IO_URING_REGISTER 427
#define NR_LANDLOCK_CREATE_RULESET 444
#define NR_LANDLOCK_RESTRICT_SELF 446

#define OPTION_TCP_FASTOPEN_CONNECT 30
#define OPTION_IPV6_FREEBIND 78

struct range {
	unsigned int first, last;
};

/* The socket calls of the 32-bit ABI, socketcall first. Such programs get no sockets. */
#if defined(__x86_64__)
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#define COMPAT_ARCH AUDIT_ARCH_I386
static const struct range compat_sockets[] = { { 102, 102 }, { 345, 345 }, { 359, 373 } };
#elif defined(__aarch64__) && defined(__AARCH64EL__)
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#define COMPAT_ARCH AUDIT_ARCH_ARM
static const struct range compat_sockets[] = { { 102, 102 }, { 281, 297 }, { 374, 374 } };
#else
#error "the fence does not know this architecture's system calls"
#endif
#define COMPAT_SECCOMP (COMPAT_ARCH == AUDIT_ARCH_I386 ? 354 : 383)
#define X32_CALLS 0x40000000U

/* Every argument tested here is an int, of which the kernel reads the low half only. */
struct test {
	unsigned int arg, mask, value; /* a mask of 0 ends the list */
};

#define IS(arg, value)          \
	{                       \
		arg, ~0U, value \
	}
#define HAS(arg, flag)          \
	{                       \
		arg, flag, flag \
	}
#define TYPE(type)                        \
	{                                 \
		1, SOCKET_TYPE_MASK, type \
	}

struct row {
	unsigned int call, action;
	struct test tests[TESTS_MAX];
};

/* The first row that matches decides. A call that matches none is not the fence's business. */
static const struct row rows[] = {
	{ SYS_connect, ASK, { { 0 } } },
	{ SYS_listen, ASK, { { 0 } } },

	{ SYS_socket, ALLOW, { IS(0, AF_UNIX), TYPE(SOCK_STREAM) } },
	{ SYS_socket, ALLOW, { IS(0, AF_UNIX), TYPE(SOCK_SEQPACKET) } },
	{ SYS_socket, ASK, { IS(0, AF_UNIX) } },
	{ SYS_socket, ALLOW, { IS(0, AF_INET), TYPE(SOCK_STREAM), IS(2, 0) } },
	{ SYS_socket, ALLOW, { IS(0, AF_INET), TYPE(SOCK_STREAM), IS(2, IPPROTO_TCP) } },
	{ SYS_socket, ASK, { IS(0, AF_INET), TYPE(SOCK_DGRAM) } },
	{ SYS_socket, FAIL(EPROTONOSUPPORT), { IS(0, AF_INET) } },
	{ SYS_socket, ALLOW, { IS(0, AF_INET6), TYPE(SOCK_STREAM), IS(2, 0) } },
	{ SYS_socket, ALLOW, { IS(0, AF_INET6), TYPE(SOCK_STREAM), IS(2, IPPROTO_TCP) } },
	{ SYS_socket, ASK, { IS(0, AF_INET6), TYPE(SOCK_DGRAM) } },
	{ SYS_socket, FAIL(EPROTONOSUPPORT), { IS(0, AF_INET6) } },
	/* On these, an unprivileged process can speak to the kernel alone. */
	{ SYS_socket, ALLOW, { IS(0, AF_NETLINK), IS(2, NETLINK_ROUTE) } },
	{ SYS_socket, ALLOW, { IS(0, AF_NETLINK), IS(2, NETLINK_SOCK_DIAG) } },
	{ SYS_socket, ALLOW, { IS(0, AF_NETLINK), IS(2, NETLINK_KOBJECT_UEVENT) } },
	{ SYS_socket, ALLOW, { IS(0, AF_NETLINK), IS(2, NETLINK_GENERIC) } },
	{ SYS_socket, ALLOW, { IS(0, AF_NETLINK), IS(2, NETLINK_RDMA) } },
	{ SYS_socket, FAIL(EPROTONOSUPPORT), { IS(0, AF_NETLINK) } },
	{ SYS_socket, FAIL(EAFNOSUPPORT), { { 0 } } },

	/* One end of a datagram pair can send anywhere. */
	{ SYS_socketpair, ALLOW, { IS(0, AF_UNIX), TYPE(SOCK_STREAM) } },
	{ SYS_socketpair, ALLOW, { IS(0, AF_UNIX), TYPE(SOCK_SEQPACKET) } },
	{ SYS_socketpair, ASK, { IS(0, AF_UNIX) } },
	{ SYS_socketpair, FAIL(EOPNOTSUPP), { { 0 } } },
	{ SYS_ioctl, ASK, { IS(1, SIOCGIFINDEX) } },
	{ SYS_ioctl, ASK, { IS(1, SIOCGIFNAME) } },

	/* TCP Fast Open connects without connect(2). */
	{ SYS_sendto, FAIL(EOPNOTSUPP), { HAS(3, MSG_FASTOPEN) } },
	{ SYS_sendmsg, FAIL(EOPNOTSUPP), { HAS(2, MSG_FASTOPEN) } },
	{ SYS_sendmmsg, FAIL(EOPNOTSUPP), { HAS(3, MSG_FASTOPEN) } },
	{ SYS_setsockopt,
	  FAIL(EOPNOTSUPP),
	  { IS(1, IPPROTO_TCP), IS(2, OPTION_TCP_FASTOPEN_CONNECT) } },
	/* A source route sends packets to a host other than the one that was checked. */
	{ SYS_setsockopt, FAIL(EPERM), { IS(1, SOL_IP), IS(2, IP_OPTIONS) } },
	{ SYS_setsockopt, FAIL(EPERM), { IS(1, SOL_IPV6), IS(2, IPV6_RTHDR) } },
	{ SYS_setsockopt, FAIL(EPERM), { IS(1, SOL_IPV6), IS(2, IPV6_2292PKTOPTIONS) } },
	/* A forged source has the answers sent there. */
	{ SYS_setsockopt, FAIL(EPERM), { IS(1, SOL_IP), IS(2, IP_FREEBIND) } },
	{ SYS_setsockopt, FAIL(EPERM), { IS(1, SOL_IPV6), IS(2, OPTION_IPV6_FREEBIND) } },

	/* Were the fence to die, a later filter's listener would answer in its place. */
	{ SYS_seccomp, FAIL(EBUSY), { HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER) } },
};

struct program {
	struct sock_filter code[PROGRAM_MAX];
	unsigned short length;
};

static void emit(struct program *program, unsigned int code, unsigned int value,
		 unsigned int if_true, unsigned int if_false)
{
	if (program->length == PROGRAM_MAX)
		abort();
	program->code[program->length++] =
		(struct sock_filter){ (unsigned short)code, (unsigned char)if_true,
				      (unsigned char)if_false, value };
}

static void emit_load(struct program *program, size_t offset)
{
	emit(program, BPF_LD | BPF_W | BPF_ABS, (unsigned int)offset, 0, 0);
}

static void emit_return(struct program *program, unsigned int action)
{
	emit(program, BPF_RET | BPF_K, action, 0, 0);
}

/* Like emit_row(), it expects the call's number in the accumulator, and leaves it there. */
static void emit_absent(struct program *program, struct range calls)
{
	emit(program, BPF_JMP | BPF_JGE | BPF_K, calls.first, 0, 2);
	emit(program, BPF_JMP | BPF_JGT | BPF_K, calls.last, 1, 0);
	emit_return(program, FAIL(ENOSYS));
}

/* Other calls never load an argument, which lets the kernel cache its verdict on them. */
static void emit_row(struct program *program, const struct row *row)
{
	unsigned int count = 0;

	while (count < TESTS_MAX && row->tests[count].mask)
		count++;
	emit(program, BPF_JMP | BPF_JEQ | BPF_K, row->call, 0, 3 * count + 2);
	for (unsigned int i = 0; i < count; i++) {
		const struct test *test = &row->tests[i];

		emit_load(program, offsetof(struct seccomp_data, args) + test->arg * sizeof(__u64));
		emit(program, BPF_ALU | BPF_AND | BPF_K, test->mask, 0, 0);
		emit(program, BPF_JMP | BPF_JEQ | BPF_K, test->value, 0, 3 * (count - i - 1) + 1);
	}
	emit_return(program, row->action);
	emit_load(program, offsetof(struct seccomp_data, nr));
}

static void compile(struct program *program, const int *extra_calls, size_t count)
{
	static const struct range io_uring = { NR_IO_URING_SETUP, NR_IO_URING_REGISTER };
	static const struct row compat_listener = { COMPAT_SECCOMP,
						    FAIL(EBUSY),
						    { HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER) } };
	unsigned short jump;

	emit_load(program, offsetof(struct seccomp_data, arch));
	jump = program->length;
	emit(program, BPF_JMP | BPF_JEQ | BPF_K, NATIVE_ARCH, 0, 0);
	emit(program, BPF_JMP | BPF_JEQ | BPF_K, COMPAT_ARCH, 1, 0);
	emit_return(program, FAIL(ENOSYS));
	emit_load(program, offsetof(struct seccomp_data, nr));
	for (size_t i = 0; i < ARRAY_LEN(compat_sockets); i++)
		emit_absent(program, compat_sockets[i]);
	emit_absent(program, io_uring);
	emit_row(program, &compat_listener);
	emit_return(program, ALLOW);
	program->code[jump].jt = (unsigned char)(program->length - jump - 1);

	emit_load(program, offsetof(struct seccomp_data, nr));
	emit_absent(program, (struct range){ X32_CALLS, ~0U });
	emit_absent(program, io_uring);
	for (size_t i = 0; i < ARRAY_LEN(rows); i++)
		emit_row(program, &rows[i]);
	for (size_t i = 0; i < count; i++)
		emit_row(program,
			 &(struct row){ .call = (unsigned int)extra_calls[i], .action = ASK });
	emit_return(program, ALLOW);
}

/* Returns the descriptor on which the calls arrive. */
static int load_filter(const int *extra_calls, size_t count)
{
	/* Without SPEC_ALLOW, kernels before 5.16 would slow all the job's computing. */
	const unsigned long flags =
		SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
	struct program program = { 0 };
	struct sock_fprog whole = { .filter = program.code };
	long fd;

	compile(&program, extra_calls, count);
	whole.len = program.length;
	fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
		     flags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &whole);
	if (fd < 0 && errno == EINVAL)
		fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &whole);
	return (int)fd;
}

bool landlock_has_scopes(void)
{
	const unsigned int ask_version = 1;

	return syscall(NR_LANDLOCK_CREATE_RULESET, NULL, 0, ask_version) >= 6;
}

int landlock_scope_sockets(void)
{
	const struct {
		__u64 files, network, scoped;
	} handled = { .scoped = 1 };
	auto_fd int ruleset =
		(int)syscall(NR_LANDLOCK_CREATE_RULESET, &handled, sizeof(handled), 0);

	return ruleset < 0 ? -1 : (int)syscall(NR_LANDLOCK_RESTRICT_SELF, ruleset, 0);
}

int fence_enter(int control, struct err *err)
{
	return fence_enter_with(control, NULL, 0, err);
}

int fence_enter_with(int control, const int *extra_calls, size_t count, struct err *err)
{
	auto_fd int fence = control;
	auto_fd int calls = -1;
	char order;

	if (count > EXTRA_CALLS_MAX)
		return err_set(err, "the network fence cannot take %zu more system calls", count);
	if (recv(fence, &order, 1, MSG_PEEK | MSG_DONTWAIT) != 1)
		return err_set(err, "the network fence has stopped");
	if (order == ENTER_SCOPED && landlock_scope_sockets() < 0)
		return err_errno(err, "cannot close the host's abstract sockets with Landlock");
	calls = load_filter(extra_calls, count);
	if (calls < 0)
		return err_errno(err, "cannot load the network fence's seccomp filter");
	if (wire_send(fence, 0, NULL, &calls, 1) < 0)
		return err_errno(err, "the network fence has stopped");
	return 0;
}

static int lacks(const char *feature, struct err *err)
{
	return err_set(err,
		       "the network fence needs %s (Linux 5.9), which this host does not offer",
		       feature);
}

/* It spoils the calling process. */
static int probe_features(struct err *err)
{
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, ALLOW);
	struct sock_fprog program = { 1, &allow };
	struct seccomp_notif_addfd add = { 0 };
	long fd = syscall(SYS_pidfd_open, getpid(), 0);

	if (fd < 0 || syscall(SYS_pidfd_getfd, fd, fd, 0) < 0)
		return lacks("pidfd_getfd", err);
	if (syscall(SYS_openat2, AT_FDCWD, "/", NULL, 0) == 0 || errno != EINVAL)
		return lacks("openat2", err);
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
		     &program);
	if (fd < 0)
		return lacks("seccomp user notification", err);
	add.srcfd = (__u32)fd;
	if (ioctl((int)fd, SECCOMP_IOCTL_NOTIF_ADDFD, &add) == 0 || errno != ENOENT)
		return lacks("SECCOMP_IOCTL_NOTIF_ADDFD", err);
	return 0;
}

int fence_available(struct err *err)
{
	return spawn_probe(probe_features, err);
}
