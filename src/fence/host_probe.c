/* Which doors this host gives the fence. Each is found by doing what a real jail's fence will. */
#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include "base/bpf.h"
#include "base/fd.h"
#include "base/spawn.h"
#include "base/text.h"
#include "fence/entry.h"
#include "fence/fence.h"
#include "fence/listeners.h"

static int lacks_diagnostics(const char *module, struct err *err)
{
	err_set(err,
		"the network filter needs sock_diag to tell whose a socket is, which this host "
		"does not offer");
	return err_remedy(err, "ask your administrator to load the kernel module %s", module);
}

int fence_available(struct err *err)
{
	/* Not 127.0.0.1, where a listener that is found looks like a failure to find it. */
	const struct address loopback = { AF_INET, { 127, 0, 1, 1 } };
	auto_fd int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_storage name;
	socklen_t len = address_to_socket(&loopback, 0, &name);
	struct address bound;
	unsigned int port;

	if (fd < 0 || bind(fd, (struct sockaddr *)&name, len) < 0 || listen(fd, 0) < 0 ||
	    getsockname(fd, (struct sockaddr *)&name, &len) < 0 ||
	    !address_from_socket(&bound, &port, (struct sockaddr *)&name))
		return err_errno(err, "the network filter cannot listen on the loopback");
	if (listeners_find_tcp(&loopback, port) != LISTENER_FOREIGN)
		return lacks_diagnostics("tcp_diag", err);
	return 0;
}

int fence_sees_abstract_sockets(struct err *err)
{
	/* No name is this short, so only a failure finds anything. */
	if (listeners_find_abstract("", 0, SOCK_STREAM) != LISTENER_NONE)
		return lacks_diagnostics("unix_diag", err);
	return 0;
}

static int lacks(const char *feature, struct err *err)
{
	return err_set(err, "this host does not offer %s (Linux 5.9)", feature);
}

/* Plays a jailed task: says which descriptor its filter has, and waits to be looked into. */
static void play_task(bool own_user_namespace, int channel)
{
	auto_buf struct buf program = { 0 };
	const struct bpf_rules none = { 0 };
	int listener;

	/* If there is none to be had, the jail will have none either. */
	if (own_user_namespace)
		(void)unshare(CLONE_NEWUSER);
	prctl(PR_SET_DUMPABLE, 1);
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	bpf_assemble(&program, &none, &none);
	listener = bpf_load(&program, SECCOMP_FILTER_FLAG_NEW_LISTENER);
	if (fd_write_all(channel, &listener, sizeof(listener)) == 0)
		fd_read_full(channel, &listener, 1);
}

static int look_into(pid_t task, int channel, struct err *err)
{
	struct seccomp_notif_addfd add = { .srcfd = (__u32)channel };
	auto_fd int process = (int)syscall(SYS_pidfd_open, task, 0);
	auto_fd int listener = -1;
	int number = -1;
	const struct iovec same_place = { &number, sizeof(number) };

	if (fd_read_full(channel, &number, sizeof(number)) != sizeof(number) || number < 0)
		return lacks("seccomp user notification", err);
	if (process >= 0)
		listener = (int)syscall(SYS_pidfd_getfd, process, number, 0);
	if (process < 0 || (listener < 0 && errno == ENOSYS))
		return lacks("pidfd_getfd", err);
	if (listener < 0 || process_vm_readv(task, &same_place, 1, &same_place, 1, 0) < 0)
		return err_set(err, "this host lets no process look into a jailed one (see the "
				    "sysctl kernel.yama.ptrace_scope)");
	if (syscall(SYS_openat2, AT_FDCWD, "/", NULL, 0) == 0 || errno != EINVAL)
		return lacks("openat2", err);
	if (ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &add) == 0 || errno != ENOENT)
		return lacks("SECCOMP_IOCTL_NOTIF_ADDFD", err);
	return 0;
}

int fence_notifies(bool own_user_namespace, struct err *err)
{
	static bool known_to[2];
	auto_fd int channel = -1;
	pid_t pid;
	int result;

	if (known_to[own_user_namespace])
		return 0;
	pid = spawn_fork(&channel);
	if (pid < 0)
		return err_errno(err, "cannot start a process");
	if (pid == 0) {
		play_task(own_user_namespace, channel);
		_exit(0);
	}
	result = look_into(pid, channel, err);
	kill(pid, SIGKILL);
	spawn_wait(pid);
	known_to[own_user_namespace] = result == 0;
	return result;
}

static bool needs_host_network(const struct policy *policy, char *const *slurm_env)
{
	const char *nodes = env_get(slurm_env, "SLURM_JOB_NODELIST");

	for (char *const *entry = slurm_env; *entry; entry++)
		if (starts_with(*entry, "PMIX_SERVER_URI") ||
		    starts_with(*entry, "SLURM_HET_SIZE="))
			return true;
	return policy->net.mode == NET_CLUSTER || !nodes || strpbrk(nodes, "[,");
}

/* With the library alone, static programs connect nowhere. In a network namespace they can. */
bool fence_suits_job(const struct policy *policy, char *const *slurm_env)
{
	struct err ignored;

	return fence_available(&ignored) == 0 &&
	       ((!policy->net.unfenced_jobs && needs_host_network(policy, slurm_env)) ||
		fence_notifies(true, &ignored) == 0);
}
