#include "base/socket.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"

#define PROC_STATUS_MAX (1U << 20)

static int socket_for(const char *path, int flags, struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (strlen(path) >= sizeof(address->sun_path)) {
		errno = ENAMETOOLONG;
		return -1;
	}
	memcpy(address->sun_path, path, strlen(path) + 1);
	return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
}

static int connect_with(const char *path, int flags)
{
	struct sockaddr_un address;
	auto_fd int fd = socket_for(path, flags, &address);

	if (fd < 0 ||
	    TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof(address))) < 0)
		return -1;
	return take_fd(&fd);
}

int unix_connect(const char *path)
{
	return connect_with(path, 0);
}

int unix_connect_now(const char *path)
{
	return connect_with(path, SOCK_NONBLOCK);
}

int unix_listen(const char *path)
{
	struct sockaddr_un address;
	auto_fd int fd = socket_for(path, 0, &address);

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return -1;
	return take_fd(&fd);
}

void unix_release_listener(int *listener)
{
	struct pollfd waiting = { take_fd(listener), POLLIN, 0 };

	if (poll(&waiting, 1, 0) >= 0 && !(waiting.revents & POLLIN))
		fd_release(&waiting.fd);
}

pid_t unix_peer_of_user(int socket)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != geteuid())
		return -1;
	return peer.pid;
}

bool unix_peer_shows(int socket, const char *field)
{
	auto_free char *path = xasprintf("/proc/%d/status", (int)unix_peer_of_user(socket));
	auto_buf struct buf status = { 0 };

	return file_read(AT_FDCWD, path, &status, PROC_STATUS_MAX) == 0 &&
	       strstr(buf_str(&status), field);
}
