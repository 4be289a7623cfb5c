/*
 * Turns the table into BPF. libseccomp only names the calls: its own compiler takes longer than
 * the rest of a start. Each ABI's numbers fall into ranges with one verdict, found by bisection.
 */
#include "jail/seccomp/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/net.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/mem.h"
#include "jail/seccomp/rules.h"

#if defined(__x86_64__)
#define ARCH_MAIN SCMP_ARCH_X86_64
#define ARCH_32_BIT SCMP_ARCH_X86
#elif defined(__aarch64__) && defined(__AARCH64EL__)
#define ARCH_MAIN SCMP_ARCH_AARCH64
#define ARCH_32_BIT SCMP_ARCH_ARM
#else
#error "the seccomp filter is written for x86-64 and little-endian AArch64"
#endif

#define ARM_PRIVATE_CALLS 0xf0000 /* cacheflush, set_tls and four more */
#define NEW_TIME_NAMESPACE 0x80
#define NAMESPACE_FLAGS                                                                \
	(CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | \
	 CLONE_NEWPID | CLONE_NEWNET | NEW_TIME_NAMESPACE)
#define USER_MODE_FAULTS_ONLY 1 /* UFFD_USER_MODE_ONLY; Linux before 5.11 refuses the flag */
#define IOPRIO_OF_PROCESS 1
#define SOCKET_TYPE_MASK 0xf
#define TERMINAL_REQUESTS TIOCSTI, TIOCLINUX, TIOCCONS, TIOCSETD
/* FS_IOC_SETFLAGS, FSSETXATTR, SETVERSION (and ext4's), ENABLE_VERITY, SET_ENCRYPTION_POLICY */
#define FILE_FLAG_REQUESTS 0x40086602, 0x401c5820, 0x40087602, 0x40086604, 0x40806685, 0x800c6613
#define VALUES(...) (const uint32_t[]){ __VA_ARGS__ }, ARRAY_LEN(((uint32_t[]){ __VA_ARGS__ }))

/* The verdict on the calls from @first up to the next range. No errno means allowed. */
struct range {
	uint32_t first;
	enum filter_test test;
	int errnum;
};

static void emit(struct buf *program, uint16_t code, uint32_t value, size_t yes, size_t no)
{
	const struct sock_filter instruction = { code, (uint8_t)yes, (uint8_t)no, value };

	buf_add(program, &instruction, sizeof(instruction));
}

static void emit_return(struct buf *program, int errnum)
{
	emit(program, BPF_RET | BPF_K,
	     errnum ? SECCOMP_RET_ERRNO | (uint32_t)errnum : SECCOMP_RET_ALLOW, 0, 0);
}

/* Only the low half: the kernel ignores the rest of every argument that is tested here. */
static void emit_load_argument(struct buf *program, size_t index)
{
	emit(program, BPF_LD | BPF_W | BPF_ABS,
	     (uint32_t)(offsetof(struct seccomp_data, args) + index * sizeof(uint64_t)), 0, 0);
}

/* Returns @listed if the argument @index is one of @values, and else @other. */
static void emit_choice(struct buf *program, size_t index, const uint32_t *values, size_t count,
			int listed, int other)
{
	emit_load_argument(program, index);
	for (size_t i = 0; i < count; i++)
		emit(program, BPF_JMP | BPF_JEQ | BPF_K, values[i], count - i, 0);
	emit_return(program, other);
	emit_return(program, listed);
}

static void emit_self_only(struct buf *program, uint32_t kind, int errnum)
{
	emit_load_argument(program, 0);
	emit(program, BPF_JMP | BPF_JEQ | BPF_K, kind, 1, 0);
	emit_return(program, errnum);
	emit_choice(program, 1, VALUES(0), 0, errnum);
}

static void emit_truncation(struct buf *program, size_t index, int errnum)
{
	emit_load_argument(program, index);
	emit(program, BPF_ALU | BPF_AND | BPF_K, O_TRUNC | O_ACCMODE, 0, 0);
	emit(program, BPF_JMP | BPF_JEQ | BPF_K, O_TRUNC | O_RDONLY, 2, 0);
	emit(program, BPF_JMP | BPF_JEQ | BPF_K, O_TRUNC | O_ACCMODE, 1, 0);
	emit_return(program, 0);
	emit_return(program, errnum);
}

/* Falls through for other sockets. The kernel takes SOCK_RAW for SOCK_DGRAM. */
static void emit_unix_datagram(struct buf *program, int errnum)
{
	emit_load_argument(program, 0);
	emit(program, BPF_JMP | BPF_JEQ | BPF_K, AF_UNIX, 0, 5);
	emit_load_argument(program, 1);
	emit(program, BPF_ALU | BPF_AND | BPF_K, SOCKET_TYPE_MASK, 0, 0);
	emit(program, BPF_JMP | BPF_JEQ | BPF_K, SOCK_STREAM, 2, 0);
	emit(program, BPF_JMP | BPF_JEQ | BPF_K, SOCK_SEQPACKET, 1, 0);
	emit_return(program, errnum);
}

static void emit_verdict(struct buf *program, const struct range *range)
{
	int errnum = range->errnum;

	switch (range->test) {
	case TEST_ALWAYS:
		emit_return(program, errnum);
		break;
	case TEST_NAMESPACE_FLAGS:
		emit_load_argument(program, 0);
		emit(program, BPF_JMP | BPF_JSET | BPF_K, NAMESPACE_FLAGS, 0, 1);
		emit_return(program, errnum);
		emit_return(program, 0);
		break;
	case TEST_TERMINAL_INPUT:
		emit_choice(program, 1, VALUES(TERMINAL_REQUESTS), errnum, 0);
		break;
	case TEST_TERMINAL_OR_FLAGS:
		emit_choice(program, 1, VALUES(TERMINAL_REQUESTS, FILE_FLAG_REQUESTS), errnum, 0);
		break;
	case TEST_OPEN_TRUNCATES:
	case TEST_OPENAT_TRUNCATES:
		emit_truncation(program, range->test == TEST_OPEN_TRUNCATES ? 1 : 2, errnum);
		break;
	case TEST_UNIX_DATAGRAM:
		emit_unix_datagram(program, errnum);
		__attribute__((fallthrough));
	case TEST_FAMILY:
		emit_choice(program, 0, VALUES(AF_UNIX, AF_INET, AF_INET6, AF_NETLINK), 0, errnum);
		break;
	case TEST_NOT_LOCAL:
		emit_choice(program, 0, VALUES(AF_UNIX, AF_NETLINK), 0, errnum);
		break;
	case TEST_SOCKETCALL:
		emit_choice(program, 0, VALUES(SYS_SOCKET, SYS_SOCKETPAIR), errnum, 0);
		break;
	case TEST_PERSONA:
		emit_choice(program, 0, VALUES(0, UINT32_MAX), 0, errnum);
		break;
	case TEST_KERNEL_FAULTS:
		emit_load_argument(program, 0);
		emit(program, BPF_JMP | BPF_JSET | BPF_K, USER_MODE_FAULTS_ONLY, 1, 0);
		emit_return(program, errnum);
		emit_return(program, 0);
		break;
	case TEST_OTHER_PROCESS:
		emit_choice(program, 0, VALUES(0), 0, errnum);
		break;
	case TEST_OTHER_PRIORITY:
		emit_self_only(program, PRIO_PROCESS, errnum);
		break;
	case TEST_OTHER_IOPRIO:
		emit_self_only(program, IOPRIO_OF_PROCESS, errnum);
		break;
	}
}

/* Appends "if the comparison holds, skip @block", then @block. */
static void emit_unless(struct buf *program, uint16_t comparison, uint32_t value,
			const struct buf *block)
{
	size_t length = block->len / sizeof(struct sock_filter);

	if (length <= UINT8_MAX) {
		emit(program, BPF_JMP | comparison | BPF_K, value, length, 0);
	} else {
		emit(program, BPF_JMP | comparison | BPF_K, value, 0, 1);
		emit(program, BPF_JMP | BPF_JA, (uint32_t)length, 0, 0);
	}
	buf_add(program, block->data, block->len);
}

static void emit_search(struct buf *program, const struct range *ranges, size_t count)
{
	auto_buf struct buf lower = { 0 };
	size_t half = count / 2;

	if (count == 1) {
		emit_verdict(program, ranges);
		return;
	}
	emit_search(&lower, ranges, half);
	emit_unless(program, BPF_JGE, ranges[half].first, &lower);
	emit_search(program, ranges + half, count - half);
}

static void refuse(struct range *calls, int number, enum filter_test test, int errnum)
{
	if (number >= 0 && number <= SYSCALL_LAST_KNOWN && !calls[number].errnum)
		calls[number] = (struct range){ .test = test, .errnum = errnum };
}

static void emit_abi(struct buf *program, uint32_t arch, const struct filter_spec *spec)
{
	struct range calls[SYSCALL_LAST_KNOWN + 4] = { 0 };
	size_t count = 0;

	for (size_t i = 0; spec->deny && i < spec->deny->n; i++) {
		const char *name = spec->deny->v[i].value;

		refuse(calls, filter_syscall_number(arch, name), TEST_ALWAYS, EPERM);
	}
	for (size_t i = 0; i < filter_group_count; i++) {
		const struct filter_group *group = &filter_groups[i];

		if (!filter_group_holds(group, spec))
			continue;
		for (const char *const *name = group->names; *name; name++)
			refuse(calls, filter_syscall_number(arch, *name), group->test,
			       group->errnum);
	}
	/* This last range also holds all of x32. */
	calls[SYSCALL_LAST_KNOWN + 1].errnum = ENOSYS;
	for (uint32_t number = 0; number <= SYSCALL_LAST_KNOWN + 1; number++) {
		struct range call = { number, calls[number].test, calls[number].errnum };

		if (!count || call.test != calls[count - 1].test ||
		    call.errnum != calls[count - 1].errnum)
			calls[count++] = call;
	}
	if (arch == SCMP_ARCH_ARM) {
		calls[count++] = (struct range){ ARM_PRIVATE_CALLS, TEST_ALWAYS, 0 };
		calls[count++] = (struct range){ ARM_PRIVATE_CALLS + 7, TEST_ALWAYS, ENOSYS };
	}
	emit(program, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0, 0);
	emit_search(program, calls, count);
}

static int check_names(const struct rules *deny, struct err *err)
{
	for (size_t i = 0; deny && i < deny->n; i++) {
		const char *name = deny->v[i].value;

		/* A call of another architecture is fine: one config may serve both. */
		if (seccomp_syscall_resolve_name(name) == __NR_SCMP_ERROR &&
		    filter_syscall_number(ARCH_MAIN, name) < 0) {
			err_set(err, "seccomp.deny: there is no system call named \"%s\"", name);
			return err_remedy(err, "use the names in syscalls(2)");
		}
	}
	return 0;
}

int filter_build(struct buf *program, const struct filter_spec *spec, struct err *err)
{
	auto_buf struct buf others = { 0 };
	auto_buf struct buf refusal = { 0 };

	if (check_names(spec->deny, err) < 0)
		return -1;
	emit_return(&refusal, ENOSYS);
	/*
	 * 32-bit programs have second names and multiplexers for many calls (stat64, ipc), which
	 * would get round a list of names that was written for the main ABI.
	 */
	if (spec->shared_host || (spec->deny && spec->deny->n)) {
		emit_return(&others, ENOSYS);
	} else {
		emit_unless(&others, BPF_JEQ, ARCH_32_BIT, &refusal);
		emit_abi(&others, ARCH_32_BIT, spec);
	}
	emit(program, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch), 0, 0);
	emit_unless(program, BPF_JEQ, ARCH_MAIN, &others);
	emit_abi(program, ARCH_MAIN, spec);
	return 0;
}

int filter_load(const struct buf *program, struct err *err)
{
	const struct sock_fprog whole = {
		.len = (unsigned short)(program->len / sizeof(struct sock_filter)),
		.filter = (struct sock_filter *)(void *)program->data,
	};

	/* Without the flag, kernels before 5.16 slow the task down with a Spectre mitigation. */
	if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &whole) ==
	    0)
		return 0;
	err_errno(err, "cannot load the seccomp filter");
	return err_remedy(err, "sjail needs Linux 4.18 or later, with CONFIG_SECCOMP_FILTER");
}
