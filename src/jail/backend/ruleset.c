#include "jail/backend/ruleset.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "jail/backend/bind.h"

/* From linux/landlock.h, which the systems that sjail builds on lack or have an old copy of. */
#define CALL_CREATE_RULESET 444
#define CALL_ADD_RULE 445
#define CALL_RESTRICT_SELF 446
#define ASK_VERSION 1
#define RULE_PATH_BENEATH 1
#define SCOPE_SOCKETS_AND_SIGNALS 3

#define EXECUTE (1ULL << 0)
#define WRITE_FILE (1ULL << 1)
#define READ_FILE (1ULL << 2)
#define READ_DIR (1ULL << 3)
#define REMOVE_FILE (1ULL << 5)
#define MAKE_FILE (1ULL << 8)
#define MAKE_DEVICES (1ULL << 6 | 1ULL << 11)
#define REFER (1ULL << 13)
#define TRUNCATE (1ULL << 14)
#define IOCTL_DEVICE (1ULL << 15)
#define REACH_SOCKET (1ULL << 16)
#define FILE_RIGHTS (EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEVICE | REACH_SOCKET)

struct handled {
	uint64_t files, network, scopes;
};

int ruleset_abi(void)
{
	return (int)syscall(CALL_CREATE_RULESET, NULL, 0, ASK_VERSION);
}

static int add_rule(const struct ruleset *ruleset, int fd, uint64_t rights)
{
	struct __attribute__((packed)) {
		uint64_t rights;
		int32_t fd;
	} rule = { rights & ruleset->handled, fd };
	struct stat st;

	if (fstat(fd, &st) < 0)
		return -1;
	if (!S_ISDIR(st.st_mode))
		rule.rights &= FILE_RIGHTS;
	return (int)syscall(CALL_ADD_RULE, ruleset->fd, RULE_PATH_BENEATH, &rule, 0);
}

int ruleset_allow(const struct ruleset *ruleset, int fd, unsigned int flags)
{
	uint64_t rights = EXECUTE | READ_FILE | READ_DIR | REACH_SOCKET;

	if (flags & MOUNT_DEVICES)
		rights |= WRITE_FILE | TRUNCATE | IOCTL_DEVICE;
	else if (flags & MOUNT_WRITABLE)
		rights = ~(MAKE_DEVICES | IOCTL_DEVICE);
	return add_rule(ruleset, fd, rights);
}

int ruleset_allow_plain_files(const struct ruleset *ruleset, int fd)
{
	return add_rule(ruleset, fd,
			READ_FILE | READ_DIR | WRITE_FILE | TRUNCATE | REMOVE_FILE | MAKE_FILE);
}

/* Rights only add up, so a tree with a hole is allowed entry by entry, around the hole. */
static int allow_around_holes(const struct ruleset *ruleset, const struct inplace *view, int fd,
			      const char *path, unsigned int flags)
{
	auto_strv struct strv entries = { 0 };
	bool has_hole = false, may_list = true;

	for (size_t i = 0; i < view->hole_count; i++) {
		const char *hole = view->holes[i].path;
		struct stat st;

		if (streq(hole, path))
			return 0;
		if (!path_within(hole, path) || (flags & MOUNT_WRITABLE))
			continue;
		has_hole = true;
		/* The right to list a directory holds beneath it too. */
		if (lstat(hole, &st) < 0 || (S_ISDIR(st.st_mode) && st.st_uid != 0))
			may_list = false;
	}
	if (!has_hole)
		return ruleset_allow(ruleset, fd, flags);
	if (may_list && add_rule(ruleset, fd, READ_DIR) < 0)
		return -1;
	if (inplace_list(path, &entries) < 0)
		return errno == EACCES ? 0 : -1;
	strv_each(entry, &entries) {
		/* A link needs no rule: its target has one, or is out of reach. */
		auto_fd int child = file_open_nolinks(fd, path_base(*entry), O_PATH, 0);

		if (child >= 0 && allow_around_holes(ruleset, view, child, *entry, flags) < 0)
			return -1;
	}
	return 0;
}

static int add_grant(const struct ruleset *ruleset, const struct inplace *view,
		     const struct inplace_path *grant, struct err *err)
{
	auto_fd int fd = grant->step ? bind_open_source(grant->step, err) :
				       file_open_nolinks(AT_FDCWD, grant->path, O_PATH, 0);

	if (fd < 0 && grant->step)
		return (grant->step->flags & MOUNT_OPTIONAL) && err->errnum == ENOENT ? 0 : -1;
	if (fd < 0 || allow_around_holes(ruleset, view, fd, grant->path, grant->flags) < 0)
		return err_errno(err, "cannot allow %s", grant->path);
	return 0;
}

int ruleset_build(struct ruleset *ruleset, int abi, const struct inplace *view, struct err *err)
{
	struct handled handled = { .files = REFER - 1 };

	handled.files |= abi >= LANDLOCK_ABI_REFER ? REFER : 0;
	handled.files |= abi >= LANDLOCK_ABI_TRUNCATE ? TRUNCATE : 0;
	handled.files |= abi >= LANDLOCK_ABI_IOCTL ? IOCTL_DEVICE : 0;
	handled.files |= abi >= LANDLOCK_ABI_SOCKET_FILES ? REACH_SOCKET : 0;
	handled.scopes = abi >= LANDLOCK_ABI_SCOPES ? SCOPE_SOCKETS_AND_SIGNALS : 0;
	*ruleset = (struct ruleset){ .abi = abi, .handled = handled.files };
	ruleset->fd = (int)syscall(CALL_CREATE_RULESET, &handled, sizeof(handled), 0);
	if (ruleset->fd < 0)
		return err_errno(err, "cannot make a Landlock ruleset");
	for (size_t i = 0; i < view->grant_count; i++)
		if (add_grant(ruleset, view, &view->grants[i], err) < 0)
			return -1;
	return 0;
}

int ruleset_enforce(const struct ruleset *ruleset)
{
	return (int)syscall(CALL_RESTRICT_SELF, ruleset->fd, 0);
}
