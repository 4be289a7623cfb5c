/* Runs outside the jail. It reads only a file of the project's state, and what stat(2) gives. */
#include "plan/jail_times.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"

#define TIMES_FILE "jail-times-v1" /* a line for each jail that has ended: its start and end */
#define TIMES_BYTES_MAX (64U << 20)
#define SERVER_SKEW_MS 5000

static long long to_ms(struct timespec time)
{
	return time.tv_sec * 1000LL + time.tv_nsec / 1000000;
}

long long jail_times_now(void)
{
	struct timespec now = { 0 };

	(void)clock_gettime(CLOCK_REALTIME_COARSE, &now);
	return to_ms(now);
}

void jail_times_add(const struct policy *policy, long long start)
{
	auto_free char *file = path_join(policy->project_state, TIMES_FILE);
	auto_fd int fd = open(file, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	auto_free char *line = NULL;
	struct timespec now = { 0 };

	(void)clock_gettime(CLOCK_REALTIME, &now);
	line = xasprintf("%lld %lld\n", start, to_ms(now));
	if (fd >= 0)
		(void)fd_write_all(fd, line, strlen(line));
}

/* A file server stamps files by a clock of its own. */
static long long skew_of(int fd)
{
	static const unsigned int local[] = { EXT4_SUPER_MAGIC, 0x58465342 /* XFS */, TMPFS_MAGIC,
					      BTRFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC };
	struct statfs fs;

	if (fstatfs(fd, &fs) == 0)
		for (size_t i = 0; i < ARRAY_LEN(local); i++)
			if ((unsigned int)fs.f_type == local[i])
				return 0;
	return SERVER_SKEW_MS;
}

bool jail_times_cover(const struct policy *policy, long long start, const char *path)
{
	auto_free char *file = path_join(policy->project_state, TIMES_FILE);
	auto_fd int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	auto_buf struct buf text = { 0 };
	long long changed, skew;
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return true;
	changed = to_ms(st.st_ctim);
	skew = skew_of(fd);
	if (changed + skew >= start)
		return true;
	if (file_read(AT_FDCWD, file, &text, TIMES_BYTES_MAX) < 0)
		return errno != ENOENT;
	for (const char *line = buf_str(&text); line; line = strchr(line + 1, '\n')) {
		char *rest;
		long long from = strtoll(line, &rest, 10);

		if (*rest != ' ')
			return *rest != '\0' && *rest != '\n';
		if (changed + skew >= from && changed - skew <= strtoll(rest, NULL, 10))
			return true;
	}
	return false;
}
