/*
 * What the network side's filter takes away. Each probe runs in a child, first without the filter
 * and then with it, and is aimed only at a file, a socket or a process that this test has made.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/socket.h"
#include "proxy/network/confine.h"

enum outcome {
	WORKED,
	REFUSED,
	BROKE
};

static char top[] = "/tmp/sjail-confinement.XXXXXX";
static const struct sockaddr_un local = { AF_UNIX, "socket" };
static struct sockaddr_in server = { .sin_family = AF_INET };

/* Made before the filter, as if the network side had come by them. */
static struct {
	int tcp, udp, unix_stream;
	pid_t process;
} held;

static long read_file(void)
{
	return open("file", O_RDONLY | O_CLOEXEC);
}
static long make_file(void)
{
	return open("new", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
}
static long see_file(void)
{
	return stat("file", &(struct stat){ 0 });
}
static long change_file(void)
{
	return chmod("file", 0600);
}
static long run_program(void)
{
	return execl("/bin/true", "true", NULL);
}
static long make_socket(void)
{
	return socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
}
static long make_socket_pair(void)
{
	return socketpair(AF_UNIX, SOCK_DGRAM, 0, (int[2]){ 0 });
}
static long connect_by_tcp(void)
{
	return connect(held.tcp, (struct sockaddr *)&server, sizeof(server));
}
static long connect_by_path(void)
{
	return connect(held.unix_stream, (const struct sockaddr *)&local, sizeof(local));
}
static long send_to_address(void)
{
	return sendto(held.udp, "", 1, 0, (struct sockaddr *)&server, sizeof(server));
}
static long listen_for_clients(void)
{
	return listen(held.tcp, 1);
}
static long signal_process(void)
{
	return kill(held.process, SIGCONT);
}
static long signal_thread(void)
{
	return syscall(SYS_tgkill, held.process, held.process, SIGCONT);
}
static long signal_by_descriptor(void)
{
	return fcntl(held.tcp, F_SETOWN, held.process);
}
static long trace_process(void)
{
	return ptrace(PTRACE_SEIZE, held.process, NULL, NULL);
}
static long limit_process(void)
{
	return prlimit(held.process, RLIMIT_CORE, &(struct rlimit){ 0 }, NULL);
}
static long outlive_parent(void)
{
	return prctl(PR_SET_PDEATHSIG, 0);
}

static long connect_by_sending(void)
{
	const struct msghdr message = { .msg_name = &server, .msg_namelen = sizeof(server) };

	/* A kernel with Fast Open turned off says so, which is past the filter too. */
	return sendmsg(held.tcp, &message, MSG_FASTOPEN) < 0 && errno != EOPNOTSUPP ? -1 : 0;
}

static long read_process(void)
{
	char byte;

	return process_vm_readv(held.process, &(struct iovec){ &byte, 1 }, 1,
				&(struct iovec){ top, 1 }, 1, 0);
}

static long start_process(void)
{
	return fork();
}

static long map_code(void)
{
	return mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED ? -1 : 0;
}

static void *do_nothing(void *unused)
{
	return unused;
}

static long start_thread(void)
{
	pthread_t thread;

	return pthread_create(&thread, NULL, do_nothing, NULL) || pthread_join(thread, NULL) ? -1 :
											       0;
}

static enum outcome probe_here(long (*probe)(void), bool confined)
{
	struct err err;

	/* The probe's own child, since Yama lets no other process be traced. */
	held.process = fork();
	if (held.process == 0)
		_exit(pause());
	held.tcp = socket(AF_INET, SOCK_STREAM, 0);
	held.udp = socket(AF_INET, SOCK_DGRAM, 0);
	held.unix_stream = socket(AF_UNIX, SOCK_STREAM, 0);
	if (held.process < 0 || (confined && confine_network_side(&err) < 0))
		return BROKE;
	if (probe() >= 0)
		return WORKED;
	return errno == EPERM ? REFUSED : BROKE;
}

static int outcome_of(long (*probe)(void), bool confined)
{
	pid_t pid = fork();
	siginfo_t end = { 0 };

	if (pid == 0)
		_exit(setpgid(0, 0) < 0 ? BROKE : (int)probe_here(probe, confined));
	assert_int_equal(waitid(P_PID, (id_t)pid, &end, WEXITED | WNOWAIT), 0);
	kill(-pid, SIGKILL);
	waitpid(pid, NULL, 0);
	return end.si_code == CLD_EXITED ? end.si_status : BROKE;
}

struct example {
	const char *name;
	long (*probe)(void);
	enum outcome confined;
};

static void check_example(void **state)
{
	const struct example *example = *state;

	assert_int_equal(outcome_of(example->probe, false), WORKED);
	assert_int_equal(outcome_of(example->probe, true), example->confined);
}

static int set_up(void **state)
{
	int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	int receiver = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	socklen_t len = sizeof(server);

	(void)state;
	server.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	return !mkdtemp(top) || chdir(top) < 0 || file_replace(AT_FDCWD, "file", "", 0, 0600) < 0 ||
	       unix_listen(local.sun_path) < 0 ||
	       bind(listener, (struct sockaddr *)&server, len) < 0 ||
	       listen(listener, SOMAXCONN) < 0 ||
	       getsockname(listener, (struct sockaddr *)&server, &len) < 0 ||
	       bind(receiver, (struct sockaddr *)&server, len) < 0;
}

static int tear_down(void **state)
{
	(void)state;
	return file_remove_tree(AT_FDCWD, top);
}

int main(void)
{
	static struct example examples[] = {
		{ "cannot read file", read_file, REFUSED },
		{ "cannot make file", make_file, REFUSED },
		{ "cannot see file", see_file, REFUSED },
		{ "cannot change file", change_file, REFUSED },
		{ "cannot run program", run_program, REFUSED },
		{ "cannot start process", start_process, REFUSED },
		{ "cannot map code", map_code, REFUSED },
		{ "cannot make socket", make_socket, REFUSED },
		{ "cannot make socket pair", make_socket_pair, REFUSED },
		{ "cannot connect by tcp", connect_by_tcp, REFUSED },
		{ "cannot connect by path", connect_by_path, REFUSED },
		{ "cannot connect by sending", connect_by_sending, REFUSED },
		{ "cannot send to address", send_to_address, REFUSED },
		{ "cannot listen for clients", listen_for_clients, REFUSED },
		{ "cannot signal process", signal_process, REFUSED },
		{ "cannot signal thread", signal_thread, REFUSED },
		{ "cannot signal by descriptor", signal_by_descriptor, REFUSED },
		{ "cannot trace process", trace_process, REFUSED },
		{ "cannot read process", read_process, REFUSED },
		{ "cannot limit process", limit_process, REFUSED },
		{ "cannot outlive parent", outlive_parent, REFUSED },
		{ "can start thread", start_thread, WORKED },
	};
	struct CMUnitTest tests[ARRAY_LEN(examples)];

	for (size_t i = 0; i < ARRAY_LEN(examples); i++)
		tests[i] = (struct CMUnitTest){ examples[i].name, check_example,
						.initial_state = &examples[i] };
	return cmocka_run_group_tests(tests, set_up, tear_down);
}
