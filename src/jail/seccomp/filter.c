/* Turns the table of refused calls into a seccomp program. libseccomp names the calls. */
#include "jail/seccomp/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/net.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/bpf.h"
#include "base/mem.h"
#include "jail/seccomp/rules.h"

#define ARM_PRIVATE_CALLS 0xf0000 /* cacheflush, set_tls and four more */
#define NEW_TIME_NAMESPACE 0x80
#define EMPTY_MOUNT_NAMESPACE 0x100000 /* UNSHARE_EMPTY_MNTNS; for unshare only */
#define NAMESPACE_FLAGS                                                                \
	(CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | \
	 CLONE_NEWPID | CLONE_NEWNET | NEW_TIME_NAMESPACE)
#define USER_MODE_FAULTS_ONLY 1 /* UFFD_USER_MODE_ONLY; Linux before 5.11 refuses the flag */
#define IOPRIO_OF_PROCESS 1

/*
 * What each test means. The first clause that matches decides; if none does, the next group that
 * names the call has its turn.
 */
static const struct clause {
	enum filter_test test;
	enum {
		ALLOW,
		REFUSE
	} verdict;
	struct bpf_test when[2];
} clauses[] = {
	{ TEST_ALWAYS, REFUSE, { { 0 } } },
	{ TEST_NAMESPACE_FLAGS, ALLOW, { ARG_LACKS(0, NAMESPACE_FLAGS) } },
	{ TEST_NAMESPACE_FLAGS, REFUSE, { { 0 } } },
	{ TEST_EMPTY_NAMESPACE, REFUSE, { ARG_HAS(0, EMPTY_MOUNT_NAMESPACE) } },
	{ TEST_TERMINAL_INPUT, REFUSE, { ARG_IS(1, TIOCSTI) } },
	{ TEST_TERMINAL_INPUT, REFUSE, { ARG_IS(1, TIOCLINUX) } },
	{ TEST_TERMINAL_INPUT, REFUSE, { ARG_IS(1, TIOCCONS) } },
	{ TEST_TERMINAL_INPUT, REFUSE, { ARG_IS(1, TIOCSETD) } },
	{ TEST_FILE_FLAGS, REFUSE, { ARG_IS(1, 0x40086602) } }, /* FS_IOC_SETFLAGS */
	{ TEST_FILE_FLAGS, REFUSE, { ARG_IS(1, 0x401c5820) } }, /* FS_IOC_FSSETXATTR */
	{ TEST_FILE_FLAGS, REFUSE, { ARG_IS(1, 0x40087602) } }, /* FS_IOC_SETVERSION */
	{ TEST_FILE_FLAGS, REFUSE, { ARG_IS(1, 0x40086604) } }, /* EXT4_IOC_SETVERSION */
	{ TEST_FILE_FLAGS, REFUSE, { ARG_IS(1, 0x40806685) } }, /* FS_IOC_ENABLE_VERITY */
	{ TEST_FILE_FLAGS, REFUSE, { ARG_IS(1, 0x800c6613) } }, /* FS_IOC_SET_ENCRYPTION_POLICY */
	{ TEST_OPEN_TRUNCATES, REFUSE, { { 1, O_TRUNC | O_ACCMODE, O_TRUNC | O_RDONLY } } },
	{ TEST_OPEN_TRUNCATES, REFUSE, { ARG_HAS(1, O_TRUNC | O_ACCMODE) } },
	{ TEST_OPENAT_TRUNCATES, REFUSE, { { 2, O_TRUNC | O_ACCMODE, O_TRUNC | O_RDONLY } } },
	{ TEST_OPENAT_TRUNCATES, REFUSE, { ARG_HAS(2, O_TRUNC | O_ACCMODE) } },
	/* The kernel takes SOCK_RAW for SOCK_DGRAM. */
	{ TEST_UNIX_DATAGRAM, ALLOW, { ARG_IS(0, AF_UNIX), ARG_SOCKET_TYPE(SOCK_STREAM) } },
	{ TEST_UNIX_DATAGRAM, ALLOW, { ARG_IS(0, AF_UNIX), ARG_SOCKET_TYPE(SOCK_SEQPACKET) } },
	{ TEST_UNIX_DATAGRAM, REFUSE, { ARG_IS(0, AF_UNIX) } },
	{ TEST_FAMILY, ALLOW, { ARG_IS(0, AF_UNIX) } },
	{ TEST_FAMILY, ALLOW, { ARG_IS(0, AF_INET) } },
	{ TEST_FAMILY, ALLOW, { ARG_IS(0, AF_INET6) } },
	{ TEST_FAMILY, ALLOW, { ARG_IS(0, AF_NETLINK) } },
	{ TEST_FAMILY, REFUSE, { { 0 } } },
	{ TEST_NOT_LOCAL, ALLOW, { ARG_IS(0, AF_UNIX) } },
	{ TEST_NOT_LOCAL, ALLOW, { ARG_IS(0, AF_NETLINK) } },
	{ TEST_NOT_LOCAL, REFUSE, { { 0 } } },
	{ TEST_SOCKETCALL, REFUSE, { ARG_IS(0, SYS_SOCKET) } },
	{ TEST_SOCKETCALL, REFUSE, { ARG_IS(0, SYS_SOCKETPAIR) } },
	{ TEST_PERSONA, ALLOW, { ARG_IS(0, 0) } },
	{ TEST_PERSONA, ALLOW, { ARG_IS(0, UINT32_MAX) } },
	{ TEST_PERSONA, REFUSE, { { 0 } } },
	{ TEST_KERNEL_FAULTS, REFUSE, { ARG_LACKS(0, USER_MODE_FAULTS_ONLY) } },
	{ TEST_OTHER_PROCESS, ALLOW, { ARG_IS(0, 0) } },
	{ TEST_OTHER_PROCESS, REFUSE, { { 0 } } },
	{ TEST_OTHER_PRIORITY, ALLOW, { ARG_IS(0, PRIO_PROCESS), ARG_IS(1, 0) } },
	{ TEST_OTHER_PRIORITY, REFUSE, { { 0 } } },
	{ TEST_OTHER_IOPRIO, ALLOW, { ARG_IS(0, IOPRIO_OF_PROCESS), ARG_IS(1, 0) } },
	{ TEST_OTHER_IOPRIO, REFUSE, { { 0 } } },
};

static void refuse(struct bpf_rules *rules, int number, enum filter_test test, int errnum)
{
	for (size_t i = 0; number >= 0 && i < ARRAY_LEN(clauses); i++) {
		const struct clause *clause = &clauses[i];
		const uint32_t action = clause->verdict == ALLOW ? BPF_ALLOW : BPF_FAIL(errnum);

		if (clause->test == test)
			bpf_add(rules, &(struct bpf_row){ (uint32_t)number,
							  action,
							  { clause->when[0], clause->when[1] } });
	}
}

static void add_rules(struct bpf_rules *rules, uint32_t arch, const struct filter_spec *spec)
{
	if (arch == SCMP_ARCH_ARM)
		bpf_add_range(rules, ARM_PRIVATE_CALLS, ARM_PRIVATE_CALLS + 6, BPF_ALLOW);
	/* This range also holds all of x32. */
	bpf_add_range(rules, SYSCALL_LAST_KNOWN + 1, UINT32_MAX, BPF_FAIL(ENOSYS));
	for (size_t i = 0; spec->deny && i < spec->deny->n; i++)
		refuse(rules, filter_syscall_number(arch, spec->deny->v[i].value), TEST_ALWAYS,
		       EPERM);
	for (size_t i = 0; i < filter_group_count; i++) {
		const struct filter_group *group = &filter_groups[i];

		if (!filter_group_holds(group, spec))
			continue;
		for (const char *const *name = group->names; *name; name++)
			refuse(rules, filter_syscall_number(arch, *name), group->test,
			       group->errnum);
	}
}

static int check_names(const struct rules *deny, struct err *err)
{
	for (size_t i = 0; deny && i < deny->n; i++) {
		const char *name = deny->v[i].value;

		/* A call of another architecture is fine: one config may serve both. */
		if (seccomp_syscall_resolve_name(name) == __NR_SCMP_ERROR &&
		    filter_syscall_number(BPF_ARCH_MAIN, name) < 0) {
			err_set(err, "seccomp.deny: there is no system call named \"%s\"", name);
			return err_remedy(err, "use the names in syscalls(2)");
		}
	}
	return 0;
}

int filter_build(struct buf *program, const struct filter_spec *spec, struct err *err)
{
	auto_bpf_rules struct bpf_rules main_abi = { 0 };
	auto_bpf_rules struct bpf_rules abi_32_bit = { 0 };

	if (check_names(spec->deny, err) < 0)
		return -1;
	add_rules(&main_abi, BPF_ARCH_MAIN, spec);
	/*
	 * 32-bit programs have second names and multiplexers for many calls (stat64, ipc), which
	 * would get round a list of names that was written for the main ABI.
	 */
	if (spec->shared_host || (spec->deny && spec->deny->n))
		bpf_add_range(&abi_32_bit, 0, UINT32_MAX, BPF_FAIL(ENOSYS));
	else
		add_rules(&abi_32_bit, BPF_ARCH_32_BIT, spec);
	bpf_assemble(program, &main_abi, &abi_32_bit);
	return 0;
}

int filter_load(const struct buf *program, struct err *err)
{
	if (bpf_load(program, 0) == 0)
		return 0;
	err_errno(err, "cannot load the seccomp filter");
	return err_remedy(err, "sjail needs Linux 4.18 or later, with CONFIG_SECCOMP_FILTER");
}
