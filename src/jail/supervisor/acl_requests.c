/*
 * Runs outside, on the jail's descriptor and bytes. The descriptor belongs to one of the jail's own
 * mounts, so the kernel lets this set an ACL only where it lets the jail call chmod(2), and no ACL
 * gives more than a mode can. The kernel, not this file, parses the ACL.
 */
#include "jail/supervisor/acl_requests.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/xattr.h>

#include "base/acl.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/mount_table.h"
#include "jail/backend/backend.h"

#define FDINFO_MAX 4096
#define MOUNT_FIELD "\nmnt_id:\t"

size_t acl_request_fds(const char *name)
{
	return streq(name, "get-acl") || streq(name, "set-acl");
}

/* Landlock lets a jail open any of the host's files with O_PATH, and stdio is the host's too. */
static bool is_on_jails_mount(int fd)
{
	auto_free char *path = xasprintf("/proc/self/fdinfo/%d", fd);
	auto_mount_table struct mount_table host = { 0 };
	auto_buf struct buf info = { 0 };
	unsigned long long id;
	const char *field;

	if (file_read(AT_FDCWD, path, &info, FDINFO_MAX) < 0 || mount_table_read_own(&host) < 0 ||
	    !(field = strstr(buf_str(&info), MOUNT_FIELD)))
		return false;
	id = strtoull(field + strlen(MOUNT_FIELD), NULL, 10);
	for (size_t i = 0; i < host.count; i++)
		if (host.rows[i].id == id)
			return false;
	return true;
}

/* @calls matches the system calls that the request stands for. */
static int check(const struct channel_context *context, const char *name, const char *calls,
		 struct err *err)
{
	rules_each(rule, &context->jail->spec->policy->seccomp.deny)
		if (fnmatch(calls, rule->value, 0) == 0)
			return err_set(err, "seccomp.deny refuses %s", rule->value);
	if (!acl_is_name(name))
		return err_set(err, "that attribute is not an ACL");
	if (!context->jail->backend->mounts || !is_on_jails_mount(context->descriptor))
		return err_set(err, "the file was not opened within a jail's mounts");
	return 0;
}

int acl_request_get(const struct channel_context *context, char *const *arguments,
		    struct json_object *result, struct err *err)
{
	auto_buf struct buf text = { 0 };
	struct acl acl;
	ssize_t size;

	if (check(context, arguments[0], "*getxattr*", err) < 0)
		return -1;
	size = getxattr(fd_name(context->descriptor).text, arguments[0], &acl, sizeof(acl));
	json_add_int(result, "errno", size < 0 ? errno : 0);
	base64_encode(&text, &acl, size < 0 ? 0 : (size_t)size);
	json_add_str(result, "value", buf_str(&text));
	return 0;
}

int acl_request_set(const struct channel_context *context, char *const *arguments,
		    struct json_object *result, struct err *err)
{
	auto_buf struct buf value = { 0 };
	int failed;

	if (check(context, arguments[0], "*setxattr*", err) < 0)
		return -1;
	if (!base64_decode(&value, arguments[1], strlen(arguments[1])))
		return err_set(err, "the ACL is not in base64");
	failed = setxattr(fd_name(context->descriptor).text, arguments[0], buf_str(&value),
			  value.len, 0);
	json_add_int(result, "errno", failed ? errno : 0);
	return 0;
}
