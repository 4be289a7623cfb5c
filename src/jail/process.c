#include "jail/process.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/mem.h"

#define SIGNAL_MAX 64
#define STAT_ARG_START 48 /* in /proc/PID/stat; arg_end, env_start and env_end follow */

static uint64_t signal_bit(int number)
{
	return 1ULL << (number - 1);
}

void signals_save(struct signal_state *state)
{
	sigset_t mask;

	*state = (struct signal_state){ 0 };
	sigprocmask(SIG_BLOCK, NULL, &mask);
	for (int number = 1; number <= SIGNAL_MAX; number++) {
		struct sigaction action;

		if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
			state->ignored |= signal_bit(number);
		if (sigismember(&mask, number) == 1)
			state->blocked |= signal_bit(number);
	}
}

void signals_restore(const struct signal_state *state)
{
	sigset_t mask;

	sigemptyset(&mask);
	for (int number = 1; number <= SIGNAL_MAX; number++) {
		(void)signal(number, state->ignored & signal_bit(number) ? SIG_IGN : SIG_DFL);
		if (state->blocked & signal_bit(number))
			sigaddset(&mask, number);
	}
	sigprocmask(SIG_SETMASK, &mask, NULL);
}

void signals_hold(struct signal_state *state)
{
	sigset_t all;

	signals_save(state);
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	(void)signal(SIGCHLD, SIG_DFL);
}

int process_drop_privileges(struct err *err)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	/*
	 * This ends at the last capability, or at once without CAP_SETPCAP. The bounding set is
	 * then moot: under no_new_privs, execve cannot add to an empty permitted set.
	 */
	for (unsigned long capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
		capability++;
	if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
		return err_errno(err, "cannot give up privileges");
	return 0;
}

int process_wipe(const char *name, struct err *err)
{
	auto_fd int fd = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
	char text[2048], *bounds[4];
	ssize_t length = fd < 0 ? -1 : read(fd, text, sizeof(text) - 1);
	char *field;

	if (length < 0)
		return err_errno(err, "cannot read /proc/self/stat");
	text[length] = '\0';
	field = strrchr(text, ')');
	for (int number = 2; field && number < STAT_ARG_START; number++)
		field = strchr(field + 1, ' ');
	for (size_t i = 0; i < ARRAY_LEN(bounds); i++) {
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel prints addresses */
		bounds[i] = field ? (char *)strtoul(field, &field, 10) : NULL;
		if (!bounds[i])
			return err_set(err, "/proc/self/stat does not say where the arguments are");
	}
	explicit_bzero(bounds[0], (size_t)(bounds[1] - bounds[0]));
	explicit_bzero(bounds[2], (size_t)(bounds[3] - bounds[2]));
	(void)snprintf(bounds[0], (size_t)(bounds[1] - bounds[0]), "%s", name);
	clearenv();
	prctl(PR_SET_NAME, name, 0, 0, 0);
	return 0;
}

static int lower_limit(int resource, rlim_t value)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) < 0)
		return -1;
	limit.rlim_cur = limit.rlim_cur < value ? limit.rlim_cur : value;
	limit.rlim_max = limit.rlim_max < value ? limit.rlim_max : value;
	return setrlimit(resource, &limit);
}

int process_limit(int64_t processes, int64_t memory_mb, struct err *err)
{
	if (processes > 0 && lower_limit(RLIMIT_NPROC, (rlim_t)processes) < 0)
		return err_errno(err, "cannot apply limits.processes");
	/* Not RLIMIT_AS: CUDA, Java and JavaScript reserve far more address space than they use. */
	if (memory_mb > 0 && memory_mb < INT64_MAX >> 20 &&
	    lower_limit(RLIMIT_DATA, (rlim_t)memory_mb << 20) < 0)
		return err_errno(err, "cannot apply limits.memory_mb");
	return 0;
}

pid_t process_clone(unsigned long flags)
{
	return (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);
}
