#include "fence/maker.h"

#include <sched.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/spawn.h"
#include "base/wire.h"
#include "fence/allow_list.h"

#define GREETING_TIMEOUT_MS 60000

int maker_make(int *made, unsigned int count)
{
	if (count == 2)
		return socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, made);
	made[0] = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	return made[0] < 0 ? -1 : 0;
}

static void serve(int channel)
{
	auto_frame struct frame request = { 0 };
	struct err err = { 0 };

	if (fd_close_from(0, &channel, 1) < 0)
		return;
	if (unshare(CLONE_NEWUSER | CLONE_NEWNET) < 0) {
		wire_send(channel, EOPNOTSUPP, NULL, NULL, 0);
		return;
	}
	if (allow_list_load(ALLOW_MAKER, &err) < 0)
		return;
	wire_send(channel, 0, NULL, NULL, 0);
	while (wire_receive(channel, &request, -1, &err) > 0) {
		unsigned int count = request.type == 2 ? 2 : 1;
		int made[2] = { -1, -1 };

		wire_answer(channel, made, maker_make(made, count) < 0 ? 0 : count);
		fd_release(&made[0]);
		fd_release(&made[1]);
	}
}

/* It has no death signal, which would come when the calling thread ends. */
int maker_start(void)
{
	auto_frame struct frame greeting = { 0 };
	struct err err = { 0 };
	auto_fd int channel = -1;
	pid_t pid = spawn_fork(&channel);

	if (pid == 0) {
		serve(channel);
		_exit(0);
	}
	if (pid < 0)
		return -1;
	if (wire_receive(channel, &greeting, GREETING_TIMEOUT_MS, &err) > 0 && greeting.type == 0)
		return take_fd(&channel);
	kill(pid, SIGKILL);
	spawn_wait(pid);
	errno = greeting.type ?: ENOBUFS;
	return -1;
}
