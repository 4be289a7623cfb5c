/* The jail's half of the fence: the seccomp filter. */
#include "fence/entry.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/bpf.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "base/wire.h"
#include "fence/fence.h"

#define ALLOW BPF_ALLOW
#define ASK SECCOMP_RET_USER_NOTIF
#define FAIL BPF_FAIL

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
static const struct range compat_sockets[] = { { 102, 102 }, { 345, 345 }, { 359, 373 } };
#else
static const struct range compat_sockets[] = { { 102, 102 }, { 281, 297 }, { 374, 374 } };
#endif
#define COMPAT_SECCOMP (BPF_ARCH_32_BIT == AUDIT_ARCH_I386 ? 354 : 383)
#define X32_CALLS 0x40000000U

/* The first row that matches decides. A call that matches none is not the fence's business. */
static const struct bpf_row rows[] = {
	{ SYS_connect, ASK, { { 0 } } },
	{ SYS_listen, ASK, { { 0 } } },

	{ SYS_socket, ALLOW, { ARG_IS(0, AF_UNIX), ARG_SOCKET_TYPE(SOCK_STREAM) } },
	{ SYS_socket, ALLOW, { ARG_IS(0, AF_UNIX), ARG_SOCKET_TYPE(SOCK_SEQPACKET) } },
	{ SYS_socket, ASK, { ARG_IS(0, AF_UNIX) } },
	{ SYS_socket, ALLOW, { ARG_IS(0, AF_INET), ARG_SOCKET_TYPE(SOCK_STREAM), ARG_IS(2, 0) } },
	{ SYS_socket,
	  ALLOW,
	  { ARG_IS(0, AF_INET), ARG_SOCKET_TYPE(SOCK_STREAM), ARG_IS(2, IPPROTO_TCP) } },
	{ SYS_socket, ASK, { ARG_IS(0, AF_INET), ARG_SOCKET_TYPE(SOCK_DGRAM) } },
	{ SYS_socket, FAIL(EPROTONOSUPPORT), { ARG_IS(0, AF_INET) } },
	{ SYS_socket, ALLOW, { ARG_IS(0, AF_INET6), ARG_SOCKET_TYPE(SOCK_STREAM), ARG_IS(2, 0) } },
	{ SYS_socket,
	  ALLOW,
	  { ARG_IS(0, AF_INET6), ARG_SOCKET_TYPE(SOCK_STREAM), ARG_IS(2, IPPROTO_TCP) } },
	{ SYS_socket, ASK, { ARG_IS(0, AF_INET6), ARG_SOCKET_TYPE(SOCK_DGRAM) } },
	{ SYS_socket, FAIL(EPROTONOSUPPORT), { ARG_IS(0, AF_INET6) } },
	/* On these, an unprivileged process can speak to the kernel alone. */
	{ SYS_socket, ALLOW, { ARG_IS(0, AF_NETLINK), ARG_IS(2, NETLINK_ROUTE) } },
	{ SYS_socket, ALLOW, { ARG_IS(0, AF_NETLINK), ARG_IS(2, NETLINK_SOCK_DIAG) } },
	{ SYS_socket, ALLOW, { ARG_IS(0, AF_NETLINK), ARG_IS(2, NETLINK_KOBJECT_UEVENT) } },
	{ SYS_socket, ALLOW, { ARG_IS(0, AF_NETLINK), ARG_IS(2, NETLINK_GENERIC) } },
	{ SYS_socket, ALLOW, { ARG_IS(0, AF_NETLINK), ARG_IS(2, NETLINK_RDMA) } },
	{ SYS_socket, FAIL(EPROTONOSUPPORT), { ARG_IS(0, AF_NETLINK) } },
	{ SYS_socket, FAIL(EAFNOSUPPORT), { { 0 } } },

	/* One end of a datagram pair can send anywhere. */
	{ SYS_socketpair, ALLOW, { ARG_IS(0, AF_UNIX), ARG_SOCKET_TYPE(SOCK_STREAM) } },
	{ SYS_socketpair, ALLOW, { ARG_IS(0, AF_UNIX), ARG_SOCKET_TYPE(SOCK_SEQPACKET) } },
	{ SYS_socketpair, ASK, { ARG_IS(0, AF_UNIX) } },
	{ SYS_socketpair, FAIL(EOPNOTSUPP), { { 0 } } },
	{ SYS_ioctl, ASK, { ARG_IS(1, SIOCGIFINDEX) } },
	{ SYS_ioctl, ASK, { ARG_IS(1, SIOCGIFNAME) } },

	/* TCP Fast Open connects without connect(2). */
	{ SYS_sendto, FAIL(EOPNOTSUPP), { ARG_HAS(3, MSG_FASTOPEN) } },
	{ SYS_sendmsg, FAIL(EOPNOTSUPP), { ARG_HAS(2, MSG_FASTOPEN) } },
	{ SYS_sendmmsg, FAIL(EOPNOTSUPP), { ARG_HAS(3, MSG_FASTOPEN) } },
	{ SYS_setsockopt,
	  FAIL(EOPNOTSUPP),
	  { ARG_IS(1, IPPROTO_TCP), ARG_IS(2, OPTION_TCP_FASTOPEN_CONNECT) } },
	/* A source route sends packets to a host other than the one that was checked. */
	{ SYS_setsockopt, FAIL(EPERM), { ARG_IS(1, SOL_IP), ARG_IS(2, IP_OPTIONS) } },
	{ SYS_setsockopt, FAIL(EPERM), { ARG_IS(1, SOL_IPV6), ARG_IS(2, IPV6_RTHDR) } },
	{ SYS_setsockopt, FAIL(EPERM), { ARG_IS(1, SOL_IPV6), ARG_IS(2, IPV6_2292PKTOPTIONS) } },
	/* A forged source has the answers sent there. */
	{ SYS_setsockopt, FAIL(EPERM), { ARG_IS(1, SOL_IP), ARG_IS(2, IP_FREEBIND) } },
	{ SYS_setsockopt, FAIL(EPERM), { ARG_IS(1, SOL_IPV6), ARG_IS(2, OPTION_IPV6_FREEBIND) } },

	/* Were the fence to die, a later filter's listener would answer in its place. */
	{ SYS_seccomp, FAIL(EBUSY), { ARG_HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER) } },
};

static void compile(struct buf *program, const int *extra_calls, size_t count)
{
	static const struct bpf_row compat_listener = {
		COMPAT_SECCOMP, FAIL(EBUSY), { ARG_HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER) }
	};
	auto_bpf_rules struct bpf_rules native = { 0 };
	auto_bpf_rules struct bpf_rules compat = { 0 };

	for (size_t i = 0; i < ARRAY_LEN(compat_sockets); i++)
		bpf_add_range(&compat, compat_sockets[i].first, compat_sockets[i].last,
			      FAIL(ENOSYS));
	bpf_add_range(&compat, NR_IO_URING_SETUP, NR_IO_URING_REGISTER, FAIL(ENOSYS));
	bpf_add(&compat, &compat_listener);

	bpf_add_range(&native, X32_CALLS, UINT32_MAX, FAIL(ENOSYS));
	bpf_add_range(&native, NR_IO_URING_SETUP, NR_IO_URING_REGISTER, FAIL(ENOSYS));
	for (size_t i = 0; i < ARRAY_LEN(rows); i++)
		bpf_add(&native, &rows[i]);
	for (size_t i = 0; i < count; i++)
		bpf_add(&native,
			&(struct bpf_row){ .call = (uint32_t)extra_calls[i], .action = ASK });
	bpf_assemble(program, &native, &compat);
}

/* Returns the descriptor on which the calls arrive. */
static int load_filter(const int *extra_calls, size_t count)
{
	const unsigned int flags = SECCOMP_FILTER_FLAG_NEW_LISTENER;
	auto_buf struct buf program = { 0 };
	int fd;

	compile(&program, extra_calls, count);
	fd = bpf_load(&program, flags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
	return fd < 0 && errno == EINVAL ? bpf_load(&program, flags) : fd;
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

bool fence_suits_job(const struct policy *policy, char *const *slurm_env)
{
	struct err ignored;

	(void)policy, (void)slurm_env;
	return fence_available(&ignored) == 0;
}

void fence_preload(struct strv *env, const char *library)
{
	auto_free char *before = xstrdup(env_get(env->v, "LD_PRELOAD") ?: "");

	/* Last, so that the user's own libraries still see each call before they pass it on. */
	if (!strstr(before, library))
		env_setf(env, "LD_PRELOAD", "%s%s%s", before, *before ? ":" : "", library);
}
