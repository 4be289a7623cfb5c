/*
 * What each of the fence's allow-lists takes away, and what its monitor refuses. A probe runs in a
 * child, first without a list, and is aimed only at a file or a process that this test has made.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "fence/allow_list.h"
#include "fence/entry.h"
#include "fence/monitor.h"

#define UNCONFINED (-1)
#define ON(list) (1U << (list))

static char file[] = "/tmp/sjail-fence-confinement.XXXXXX";

static long read_file(void)
{
	return open(file, O_RDONLY | O_CLOEXEC);
}
static long write_file(void)
{
	return open(file, O_WRONLY | O_CLOEXEC);
}
static long open_unseen(void)
{
	const uint64_t how[3] = { O_WRONLY };

	return syscall(SYS_openat2, AT_FDCWD, file, how, sizeof(how));
}
static long rename_file(void)
{
	return rename(file, file);
}
static long change_file(void)
{
	return chmod(file, 0600);
}
static long run_program(void)
{
	return execl("/bin/true", "true", NULL);
}
static long start_process(void)
{
	return fork();
}
static long signal_process(void)
{
	return kill(getppid(), 0);
}
static long map_code(void)
{
	return mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED ? -1 : 0;
}
static long write_memory(void)
{
	const struct iovec same = { file, 1 };

	return process_vm_writev(getpid(), &same, 1, &same, 1, 0);
}
static long read_memory(void)
{
	const struct iovec same = { file, 1 };

	return process_vm_readv(getpid(), &same, 1, &same, 1, 0);
}
static long make_ip_socket(void)
{
	return socket(AF_INET, SOCK_STREAM, 0);
}
static long make_unix_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM, 0);
}
static long make_datagram_pair(void)
{
	return socketpair(AF_UNIX, SOCK_DGRAM, 0, (int[2]){ 0 });
}

static const struct {
	const char *name;
	long (*attempt)(void);
	unsigned int kept;
} probes[] = {
	{ "read a file", read_file, 0 },
	{ "write a file", write_file, 0 },
	{ "use openat2", open_unseen, 0 },
	{ "rename a file", rename_file, 0 },
	{ "run a program", run_program, 0 },
	{ "start a process", start_process, 0 },
	{ "signal a process", signal_process, 0 },
	{ "map code", map_code, 0 },
	{ "write a process's memory", write_memory, 0 },
	{ "change a file's mode", change_file, ON(ALLOW_GUARD) },
	{ "read a process's memory", read_memory, ON(ALLOW_FENCE) | ON(ALLOW_GUARD) },
	{ "make an IP socket", make_ip_socket, ~ON(ALLOW_MAKER) },
	{ "make a Unix socket", make_unix_socket, ~ON(ALLOW_RELAY) },
	{ "make a datagram pair", make_datagram_pair, ~ON(ALLOW_RELAY) },
};

/* Returns 0 or the errno. */
static int outcome(long (*attempt)(void), int list)
{
	pid_t pid = fork();
	struct err err;

	if (pid == 0) {
		if (list != UNCONFINED && allow_list_load((enum allow_list)list, &err) < 0)
			_exit(EXIT_SJAIL);
		_exit(attempt() < 0 ? errno : 0);
	}
	return status_to_exit(spawn_wait(pid));
}

static void each_list_takes_away_what_its_process_does_not_need(void **state)
{
	auto_fd int fd = mkstemp(file);

	(void)state;
	assert_true(fd >= 0);
	for (size_t i = 0; i < ARRAY_LEN(probes); i++) {
		assert_int_equal(outcome(probes[i].attempt, UNCONFINED), 0);
		for (int list = ALLOW_MAKER; list <= ALLOW_GUARD; list++)
			if (outcome(probes[i].attempt, list) !=
			    (probes[i].kept & ON(list) ? 0 : EPERM))
				fail_msg("list %d is wrong on whether it may %s", list,
					 probes[i].name);
	}
	unlink(file);
}

static void assert_refused(bool for_relay, uint16_t type, const char *word)
{
	auto_frame struct frame request = { .type = type };
	auto_frame struct frame answer = { 0 };
	struct err err = { 0 };

	wire_put_str(&request.body, word);
	assert_int_equal(
		monitor_carry_out(&(struct fence_spec){ 0 }, for_relay, &request, &answer, &err),
		-1);
	assert_int_equal(err.errnum, EPERM);
}

static void the_monitor_gives_none_of_it_back(void **state)
{
	auto_fd int status = monitor_open_process(getpid(), "status");
	auto_fd int program = monitor_open_path(-1, "/bin/true", O_RDWR, 0);

	(void)state;
	assert_true(status >= 0);
	assert_true(fcntl(program, F_GETFL) & O_PATH);
	assert_int_equal(monitor_open_process(getpid(), "environ"), -EPERM);
	assert_int_equal(monitor_open_process(getpid(), "mem"), -EPERM);
	assert_refused(false, MONITOR_DESCRIBE, "--serve");
	assert_refused(false, MONITOR_PUBLISHED, "../other");
	assert_refused(false, MONITOR_AUDIT, "start");
	assert_refused(false, MONITOR_REQUEST_COUNT, "");
	assert_refused(true, MONITOR_START_MAKER, "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_list_takes_away_what_its_process_does_not_need),
		cmocka_unit_test(the_monitor_gives_none_of_it_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
