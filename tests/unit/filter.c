/* Runs the seccomp program in an interpreter, which also reaches ABIs that this kernel lacks. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/net.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/mem.h"
#include "jail/seccomp/rules.h"

#ifdef __x86_64__
#define ARCH_32_BIT SCMP_ARCH_X86
#else
#define ARCH_32_BIT SCMP_ARCH_ARM
#endif
#define X32_BIT 0x40000000

static bool holds(const struct sock_filter *at, uint32_t value)
{
	switch (BPF_OP(at->code)) {
	case BPF_JEQ:
		return value == at->k;
	case BPF_JGE:
		return value >= at->k;
	default:
		assert_int_equal(BPF_OP(at->code), BPF_JSET);
		return value & at->k;
	}
}

/* Returns the errno that the call gets, or 0. */
static int verdict(const struct buf *program, struct seccomp_data call)
{
	const struct sock_filter *code = (const void *)program->data;
	uint32_t value = 0;

	for (size_t next = 0;;) {
		const struct sock_filter *at = &code[next++];

		assert_true(next * sizeof(*at) <= program->len);
		if (at->code == (BPF_RET | BPF_K)) {
			assert_true(at->k == SECCOMP_RET_ALLOW ||
				    (at->k & ~SECCOMP_RET_DATA) == SECCOMP_RET_ERRNO);
			return (int)(at->k & SECCOMP_RET_DATA);
		}
		if (at->code == (BPF_LD | BPF_W | BPF_ABS))
			memcpy(&value, (const char *)&call + at->k, sizeof(value));
		else if (at->code == (BPF_ALU | BPF_AND | BPF_K))
			value &= at->k;
		else if (at->code == (BPF_JMP | BPF_JA))
			next += at->k;
		else
			next += holds(at, value) ? at->jt : at->jf;
	}
}

#define CALL(arch_, number, ...) \
	((struct seccomp_data){ .nr = (number), .arch = (arch_), .args = { __VA_ARGS__ } })
#define NAMED(arch, name, ...) CALL(arch, filter_syscall_number(arch, name), __VA_ARGS__)

static struct buf build(struct filter_spec spec)
{
	struct buf program = { 0 };
	struct err err;

	assert_int_equal(filter_build(&program, &spec, &err), 0);
	assert_true(program.len <= BPF_MAXINSNS * sizeof(struct sock_filter));
	return program;
}

static void check_every_number(const struct filter_spec *spec, uint32_t arch)
{
	auto_buf struct buf program = build(*spec);
	const struct filter_group *rule[SYSCALL_LAST_KNOWN + 1] = { 0 };

	for (size_t i = filter_group_count; i-- > 0;) {
		for (const char *const *name = filter_groups[i].names; *name; name++) {
			int number = filter_syscall_number(arch, *name);

			if (number >= 0 && filter_group_holds(&filter_groups[i], spec))
				rule[number] = &filter_groups[i];
		}
	}
	for (int number = 0; number <= SYSCALL_LAST_KNOWN; number++)
		if (!rule[number] || rule[number]->test == TEST_ALWAYS)
			assert_int_equal(verdict(&program, CALL(arch, number, 0)),
					 rule[number] ? rule[number]->errnum : 0);
	assert_int_equal(verdict(&program, CALL(arch, SYSCALL_LAST_KNOWN + 1, 0)), ENOSYS);
	assert_int_equal(verdict(&program, CALL(arch, X32_BIT | 39, 0)), ENOSYS);
}

static void every_number_gets_the_tables_verdict(void **state)
{
	(void)state;
	for (enum seccomp_profile profile = 0; profile <= SECCOMP_NESTED; profile++) {
		check_every_number(&(struct filter_spec){ .profile = profile },
				   seccomp_arch_native());
		check_every_number(&(struct filter_spec){ .profile = profile }, ARCH_32_BIT);
		check_every_number(&(struct filter_spec){ .profile = profile, .shared_host = true },
				   seccomp_arch_native());
	}
}

/* A misspelt name would refuse nothing. */
static void every_name_is_a_call_somewhere(void **state)
{
	(void)state;
	for (size_t i = 0; i < filter_group_count; i++)
		for (const char *const *name = filter_groups[i].names; *name; name++)
			if (seccomp_syscall_resolve_name(*name) == __NR_SCMP_ERROR &&
			    filter_syscall_number(SCMP_ARCH_X86, *name) < 0)
				fail_msg("there is no call named %s", *name);
}

static void arguments_are_judged_by_their_low_half(void **state)
{
	const uint32_t arches[] = { seccomp_arch_native(), ARCH_32_BIT };
	auto_buf struct buf program = build((struct filter_spec){ 0 });
	const uint64_t high = 1ULL << 32;

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(arches); i++) {
		uint32_t arch = arches[i];

		assert_int_equal(verdict(&program, NAMED(arch, "ioctl", 0, high | TIOCSTI)), EPERM);
		assert_int_equal(verdict(&program, NAMED(arch, "ioctl", 0, TIOCGWINSZ)), 0);
		assert_int_equal(verdict(&program, NAMED(arch, "clone", CLONE_NEWNET)), EPERM);
		assert_int_equal(verdict(&program, NAMED(arch, "clone", CLONE_VM | 17)), 0);
		assert_int_equal(verdict(&program, NAMED(arch, "socket", high | AF_VSOCK)),
				 EAFNOSUPPORT);
		assert_int_equal(verdict(&program, NAMED(arch, "socket", AF_INET6)), 0);
		assert_int_equal(verdict(&program, NAMED(arch, "userfaultfd", high)), EPERM);
		assert_int_equal(verdict(&program, NAMED(arch, "userfaultfd", 1)), 0);
	}
}

static void no_profile_gives_an_empty_mount_namespace(void **state)
{
	auto_buf struct buf program = build((struct filter_spec){ .profile = SECCOMP_NESTED });
	const uint64_t usual = CLONE_NEWUSER | CLONE_NEWNS, empty = 0x100000;
	uint32_t arch = seccomp_arch_native();

	(void)state;
	assert_int_equal(verdict(&program, NAMED(arch, "unshare", usual)), 0);
	assert_int_equal(verdict(&program, NAMED(arch, "unshare", usual | empty)), EPERM);
	assert_int_equal(verdict(&program, NAMED(arch, "clone", usual | CLONE_PARENT_SETTID)), 0);
	assert_int_equal(verdict(&program, NAMED(arch, "clone3", 0)), ENOSYS);
}

static void other_abis_are_closed(void **state)
{
	const struct rules deny = { &(struct rule){ .value = "uname" }, 1 };
	auto_buf struct buf plain = build((struct filter_spec){ 0 });
	auto_buf struct buf denying = build((struct filter_spec){ .deny = &deny });
	auto_buf struct buf shared = build((struct filter_spec){ .shared_host = true });

	(void)state;
	assert_int_equal(verdict(&plain, CALL(SCMP_ARCH_S390X, 20, 0)), ENOSYS);
	assert_int_equal(verdict(&plain, NAMED(ARCH_32_BIT, "getpid", 0)), 0);
	assert_int_equal(verdict(&denying, NAMED(ARCH_32_BIT, "getpid", 0)), ENOSYS);
	assert_int_equal(verdict(&shared, NAMED(ARCH_32_BIT, "getpid", 0)), ENOSYS);
	assert_int_equal(verdict(&denying, NAMED(seccomp_arch_native(), "uname", 0)), EPERM);
	if (seccomp_arch_native() == SCMP_ARCH_X86_64)
		assert_int_equal(verdict(&plain, NAMED(ARCH_32_BIT, "socketcall", SYS_SOCKET)),
				 ENOSYS);
	else
		assert_int_equal(verdict(&plain, CALL(ARCH_32_BIT, 0xf0005, 0)), 0); /* set_tls */
}

static void what_old_landlock_misses_is_refused(void **state)
{
	auto_buf struct buf program = build((struct filter_spec){
		.shared_host = true, .no_blind_truncation = true, .no_unix_datagrams = true });
	uint32_t arch = seccomp_arch_native();

	(void)state;
	assert_int_equal(verdict(&program, NAMED(arch, "openat", 0, 0, O_TRUNC)), EACCES);
	assert_int_equal(verdict(&program, NAMED(arch, "openat", 0, 0, O_TRUNC | O_ACCMODE)),
			 EACCES);
	assert_int_equal(verdict(&program, NAMED(arch, "openat", 0, 0, O_TRUNC | O_WRONLY)), 0);
	assert_int_equal(verdict(&program, NAMED(arch, "socket", AF_UNIX, SOCK_RAW)), EAFNOSUPPORT);
	assert_int_equal(
		verdict(&program, NAMED(arch, "socket", AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC)), 0);
	assert_int_equal(verdict(&program, NAMED(arch, "socket", AF_PACKET, SOCK_STREAM)),
			 EAFNOSUPPORT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_number_gets_the_tables_verdict),
		cmocka_unit_test(every_name_is_a_call_somewhere),
		cmocka_unit_test(arguments_are_judged_by_their_low_half),
		cmocka_unit_test(no_profile_gives_an_empty_mount_namespace),
		cmocka_unit_test(other_abis_are_closed),
		cmocka_unit_test(what_old_landlock_misses_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
