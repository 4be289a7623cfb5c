#include "run/project_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"

static int lock(const struct policy *policy, int operation)
{
	auto_free char *path = path_join(policy->project_state, PROJECT_LOCK_FILE);
	auto_fd int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	return fd < 0 || flock(fd, operation | LOCK_NB) < 0 ? -1 : take_fd(&fd);
}

int project_lock_hold(const struct policy *policy)
{
	return lock(policy, LOCK_SH);
}

int project_lock_check(const struct policy *policy, struct err *err)
{
	auto_fd int fd = lock(policy, LOCK_EX);

	if (fd >= 0 || errno != EWOULDBLOCK)
		return 0;
	err_set(err, "a jail of %s is running", policy->project);
	return err_remedy(err, "end it, and try again");
}
