/*
 * Preloaded into every program of a jail whose trees have ACLs for other users or groups. The
 * kernel shows their ids as -1 and refuses to set them, so the supervisor is asked. It is a
 * convenience and no wall. A call that the supervisor does not answer fails.
 */
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/xattr.h>

#include "base/acl.h"
#include "base/channel.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/wire.h"

#define EXPORT __attribute__((visibility("default")))
#define ERRNO_MEMBER "{\"result\":{\"errno\":"
#define VALUE_MEMBER "\"value\":\""

/* A file, as a call names it: by @path, or without one by @fd. */
struct target {
	const char *path;
	int fd, open_flags;
};

static int connect_to_supervisor(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	auto_free char *path =
		xasprintf("%s/" CHANNEL_SOCKET, getenv("SJAIL_RUNTIME") ?: INSIDE_DIR);
	auto_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	memcpy(address.sun_path, path, strnlen(path, sizeof(address.sun_path) - 1));
	if (fd < 0 || TEMP_FAILURE_RETRY(connect(fd, (void *)&address, sizeof(address))) < 0)
		return -1;
	return take_fd(&fd);
}

/* Returns the answer's text, or NULL with errno set. No json-c: the program may have its own. */
static char *ask(struct target target, const char *request, const char *name, const char *value)
{
	const char *words[] = { request, name, value, NULL };
	auto_fd int opened =
		target.path ? open(target.path, O_PATH | O_CLOEXEC | target.open_flags) : -1;
	int file = target.path ? opened : target.fd;
	auto_fd int channel = file < 0 ? -1 : connect_to_supervisor();
	auto_frame struct frame frame = { 0 };
	auto_buf struct buf body = { 0 };
	auto_free char *answer = NULL;
	struct err err;

	wire_put_list(&body, (char *const *)words);
	if (channel < 0 || wire_send(channel, CHANNEL_VERSION, &body, &file, 1) < 0)
		return NULL;
	if (wire_receive(channel, &frame, -1, &err) > 0)
		answer = frame_str(&frame);
	errno = answer && starts_with(answer, ERRNO_MEMBER) ?
			(int)strtol(answer + strlen(ERRNO_MEMBER), NULL, 10) :
			EIO;
	return errno ? NULL : take_ptr(&answer);
}

static bool lacks_ids(const char *value, long size)
{
	for (size_t i = 0; i < acl_count(size - (long)sizeof(uint32_t)); i++) {
		struct acl_entry entry;

		memcpy(&entry, value + sizeof(uint32_t) + i * sizeof(entry), sizeof(entry));
		if ((le16toh(entry.tag) & (ACL_TAG_USER | ACL_TAG_GROUP)) && entry.id == UINT32_MAX)
			return true;
	}
	return false;
}

/* @got is what the kernel answered. */
static ssize_t finish_get(long got, struct target target, const char *name, void *value,
			  size_t size)
{
	auto_buf struct buf acl = { 0 };
	auto_free char *answer = NULL;
	const char *text;

	if (got <= 0 || !size || !acl_is_name(name) || !lacks_ids(value, got))
		return got;
	answer = ask(target, "get-acl", name, NULL);
	if (!answer)
		return -1;
	text = strstr(answer, VALUE_MEMBER);
	text = text ? text + strlen(VALUE_MEMBER) : "?";
	if (!base64_decode(&acl, text, strcspn(text, "\"")) || acl.len > size) {
		errno = ERANGE;
		return -1;
	}
	memcpy(value, buf_str(&acl), acl.len);
	return (ssize_t)acl.len;
}

/* To drop the entries would lose them on the way back, in silence. */
static void explain_refusal(struct target target)
{
	static bool said;
	struct statfs fs;

	if (!said && (target.path ? statfs(target.path, &fs) : fstatfs(target.fd, &fs)) == 0 &&
	    fs.f_type == TMPFS_MAGIC) {
		said = true;
		(void)dprintf(
			STDERR_FILENO,
			"sjail: the jail's /tmp cannot hold an ACL for another user or group\n"
			"  fix: copy without permissions (cp -r), or to the project or ~\n");
	}
	errno = EINVAL;
}

static int finish_set(long got, struct target target, const char *name, const void *value,
		      size_t size)
{
	auto_buf struct buf text = { 0 };
	auto_free char *answer = NULL;

	if (got == 0 || errno != EINVAL || !acl_is_name(name) || size > sizeof(struct acl))
		return (int)got;
	base64_encode(&text, value, size);
	answer = ask(target, "set-acl", name, buf_str(&text));
	if (!answer && errno == EINVAL)
		explain_refusal(target);
	return answer ? 0 : -1;
}

EXPORT ssize_t getxattr(const char *path, const char *name, void *value, size_t size)
{
	return finish_get(syscall(SYS_getxattr, path, name, value, size),
			  (struct target){ .path = path }, name, value, size);
}

EXPORT ssize_t lgetxattr(const char *path, const char *name, void *value, size_t size)
{
	return finish_get(syscall(SYS_lgetxattr, path, name, value, size),
			  (struct target){ .path = path, .open_flags = O_NOFOLLOW }, name, value,
			  size);
}

EXPORT ssize_t fgetxattr(int fd, const char *name, void *value, size_t size)
{
	return finish_get(syscall(SYS_fgetxattr, fd, name, value, size),
			  (struct target){ .fd = fd }, name, value, size);
}

EXPORT int setxattr(const char *path, const char *name, const void *value, size_t size, int flags)
{
	return finish_set(syscall(SYS_setxattr, path, name, value, size, flags),
			  (struct target){ .path = path }, name, value, size);
}

EXPORT int lsetxattr(const char *path, const char *name, const void *value, size_t size, int flags)
{
	return finish_set(syscall(SYS_lsetxattr, path, name, value, size, flags),
			  (struct target){ .path = path, .open_flags = O_NOFOLLOW }, name, value,
			  size);
}

EXPORT int fsetxattr(int fd, const char *name, const void *value, size_t size, int flags)
{
	return finish_set(syscall(SYS_fsetxattr, fd, name, value, size, flags),
			  (struct target){ .fd = fd }, name, value, size);
}
