/* Connecting Unix sockets. The fence sees the host's files, so it never looks up a path. */
#include <fcntl.h>
#include <limits.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "fence/file_guard.h"
#include "fence/handlers.h"
#include "fence/listeners.h"
#include "fence/monitor.h"
#include "fence/reach.h"

#define PATH_OFFSET offsetof(struct sockaddr_un, sun_path)

enum {
	BENEATH = 0x08,
	IN_ROOT = 0x10,
};

static int resolve(int dir, const char *path, unsigned int rule)
{
	return monitor_open_path(dir, path, 0, rule);
}

/* Recognises /proc/self/fd/N, by which programs get round the limit on a path's length. */
static const char *after_descriptor(const char *path, int *number)
{
	static const char *const spellings[] = { "/proc/self/fd/", "/proc/thread-self/fd/",
						 "/dev/fd/" };

	for (size_t i = 0; i < ARRAY_LEN(spellings); i++) {
		auto_free char *digits = NULL;
		unsigned long long value;
		const char *rest;

		if (!starts_with(path, spellings[i]))
			continue;
		rest = path + strlen(spellings[i]);
		digits = xstrndup(rest, strcspn(rest, "/"));
		if (!text_to_uint(digits, INT_MAX, &value))
			return NULL;
		*number = (int)value;
		rest += strlen(digits);
		return rest + strspn(rest, "/");
	}
	return NULL;
}

/* A relative path that climbs, or has an absolute link, must start over from the jail's root. */
static int resolve_relative(const struct call *call, int root, const char *path)
{
	auto_fd int cwd = call_open(call, "cwd");
	auto_free char *cwd_path = NULL;
	auto_free char *root_path = NULL;
	auto_free char *whole = NULL;
	int fd = cwd < 0 ? cwd : resolve(cwd, path, BENEATH);

	if (fd != -EXDEV)
		return fd;
	cwd_path = fd_path(cwd);
	root_path = fd_path(root);
	if (!cwd_path || !root_path || !path_within(cwd_path, root_path))
		return -ENOENT;
	whole = xasprintf("/%s/%s", cwd_path + strlen(root_path), path);
	return resolve(root, whole, IN_ROOT);
}

/* Opens @path as the caller sees it. */
static int open_as_caller(const struct call *call, const char *path)
{
	int number = -1;
	const char *rest = after_descriptor(path, &number);
	auto_fd int start = rest ? call_take_fd(call, number) : call_open(call, "root");

	if (start < 0)
		return start == -EBADF ? -ENOENT : start;
	if (rest)
		return *rest ? resolve(start, rest, BENEATH) : take_fd(&start);
	return *path == '/' ? resolve(start, path, IN_ROOT) : resolve_relative(call, start, path);
}

/* The library has opened it. Whatever it sends, the jail could reach as /proc/self/fd/N. */
static int open_socket_file(const struct call *call, const char *path)
{
	if (!call->door)
		return open_as_caller(call, path);
	return call->door->sent[1] < 0 ? -ENOENT : take_fd(&call->door->sent[1]);
}

static int connect_path(const struct fence_spec *spec, struct connection *to, const char *path)
{
	const struct guard *guard = spec_guard(spec);
	auto_fd int file = open_socket_file(to->call, path);
	struct sockaddr_un pinned = { .sun_family = AF_UNIX };

	if (file < 0)
		return file;
	if (guard && !guard_may_connect(guard, file)) {
		reach_audit(spec, "socket", path, "it is outside the jail's directories");
		return -EACCES;
	}
	(void)snprintf(pinned.sun_path, sizeof(pinned.sun_path), "/proc/self/fd/%d", file);
	return call_connect(to->call, to->socket, &pinned, sizeof(pinned));
}

/* A refusal looks like an unused name, as it would in a network namespace. */
static int connect_abstract(const struct fence_spec *spec, struct connection *to, const char *name,
			    size_t len)
{
	int type = socket_option(to->socket, SO_TYPE);
	auto_free char *shown = NULL;
	enum listener listener;

	if (socket_is_walled_off(to->socket))
		return connect_as_asked(to);
	listener = listeners_find_abstract(name, len, type);
	if (listener == LISTENER_OWN)
		return connect_as_asked(to);
	if (listener == LISTENER_FOREIGN) {
		shown = xasprintf("@%.*s", (int)len - 1, name + 1);
		reach_audit(spec, "socket", shown, "it belongs to a process outside the jail");
	}
	return -ECONNREFUSED;
}

int connect_unix(const struct fence_spec *spec, struct connection *to)
{
	const struct sockaddr_un *address = (const struct sockaddr_un *)&to->address;
	auto_free char *path = NULL;

	if (to->len >= PATH_OFFSET && address->sun_family == AF_UNSPEC)
		return connect_as_asked(to);
	if (to->len <= PATH_OFFSET || to->len > sizeof(*address) || address->sun_family != AF_UNIX)
		return -EINVAL;
	if (!address->sun_path[0])
		return connect_abstract(spec, to, address->sun_path, to->len - PATH_OFFSET);
	path = xstrndup(address->sun_path, strnlen(address->sun_path, to->len - PATH_OFFSET));
	return connect_path(spec, to, path);
}
