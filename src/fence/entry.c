/* The jail's half of the fence: the seccomp filter, which is the wall, and the second door. */
#include "fence/entry.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/bpf.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/wire.h"
#include "fence/fence.h"
#include "fence/file_guard.h"

#define ALLOW BPF_ALLOW
/* Where seccomp cannot notify, the first is refused and the second allowed. */
#define ASK SECCOMP_RET_USER_NOTIF
#define TELL (SECCOMP_RET_USER_NOTIF | 1)
#define FAIL BPF_FAIL

/* These have one number on every architecture. */
#define NR_IO_URING_SETUP 425
#define NR_IO_URING_REGISTER 427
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
	{ SYS_listen, ALLOW, { ARG_IS(5, DOOR_UNWATCHED) } },
	{ SYS_listen, TELL, { { 0 } } },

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
	{ SYS_ioctl, ALLOW, { ARG_IS(5, DOOR_UNWATCHED) } },
	{ SYS_ioctl, TELL, { ARG_IS(1, SIOCGIFINDEX) } },
	{ SYS_ioctl, TELL, { ARG_IS(1, SIOCGIFNAME) } },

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

static void add_rows(struct bpf_rules *rules, char flags, bool guarded)
{
	int extra[GUARD_CALLS_MAX];
	size_t count = guarded ? guard_list_calls(extra) : 0;

	if (flags & ENTER_FREE_DATAGRAMS) {
		bpf_add(rules, &(struct bpf_row){ SYS_socket, ALLOW, { ARG_IS(0, AF_UNIX) } });
		bpf_add(rules, &(struct bpf_row){ SYS_socketpair, ALLOW, { ARG_IS(0, AF_UNIX) } });
	}
	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		struct bpf_row row = rows[i];

		if (row.action == ASK && !(flags & ENTER_NOTIFY))
			row.action = FAIL(EPERM);
		if (row.action == TELL)
			row.action = flags & ENTER_NOTIFY ? ASK : ALLOW;
		bpf_add(rules, &row);
	}
	for (size_t i = 0; i < count; i++)
		bpf_add(rules, &(struct bpf_row){ .call = (uint32_t)extra[i], .action = ASK });
}

static void compile(struct buf *program, char flags, bool guarded)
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
	add_rows(&native, flags, guarded);
	bpf_assemble(program, &native, &compat);
}

static int load_filter(int fence, char flags, bool guarded, struct err *err)
{
	const unsigned int listen = flags & ENTER_NOTIFY ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0;
	auto_buf struct buf program = { 0 };
	auto_fd int calls = -1;
	int result = -1;

	compile(&program, flags, guarded);
	if (listen)
		result = bpf_load(&program, listen | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
	if (result < 0) /* that flag came with Linux 5.19 */
		result = bpf_load(&program, listen);
	if (result < 0)
		return err_errno(err, "cannot load the network fence's seccomp filter");
	if (!listen)
		return 0;
	calls = result;
	if (wire_send(fence, ENTRY_FILTER, NULL, &calls, 1) < 0)
		return err_errno(err, "the network fence has stopped");
	return 0;
}

/* The fence keeps the first that it is sent, which no payload can have touched. */
static int open_door(int fence, const char *path, struct err *err)
{
	auto_fd int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	auto_fd int bell = -1;
	mode_t mask = umask(077); /* the job's own may leave no access */

	/* Open for writing too, or it would read as ended between two callers. */
	if (dir >= 0 && (mkfifoat(dir, DOOR_BELL, 0600) == 0 || errno == EEXIST))
		bell = openat(dir, DOOR_BELL, O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
	umask(mask);
	if (bell < 0)
		return err_errno(err, "cannot open the network fence's door in %s", path);
	if (wire_send(fence, ENTRY_DOOR, NULL, (int[]){ dir, bell }, 2) < 0)
		return err_errno(err, "the network fence has stopped");
	return 0;
}

bool landlock_has_scopes(void)
{
	const unsigned int ask_version = 1;

	return syscall(SYS_landlock_create_ruleset, NULL, 0, ask_version) >= 6;
}

int landlock_scope_sockets(void)
{
	const struct {
		__u64 files, network, scoped;
	} handled = { .scoped = 1 };
	auto_fd int ruleset =
		(int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);

	return ruleset < 0 ? -1 : (int)syscall(NR_LANDLOCK_RESTRICT_SELF, ruleset, 0);
}

int fence_enter(int control, const char *door_dir, bool guarded, struct err *err)
{
	auto_fd int fence = control;
	char flags;

	if (recv(fence, &flags, 1, MSG_PEEK | MSG_DONTWAIT) != 1)
		return err_set(err, "the network fence has stopped");
	if ((flags & ENTER_SCOPED) && landlock_scope_sockets() < 0)
		return err_errno(err, "cannot close the host's abstract sockets with Landlock");
	return open_door(fence, door_dir, err) < 0 ? -1 : load_filter(fence, flags, guarded, err);
}
