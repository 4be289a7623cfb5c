#include "base/fd.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

int fd_write_all(int fd, const void *data, size_t len)
{
	const char *next = data;

	while (len) {
		ssize_t done = TEMP_FAILURE_RETRY(write(fd, next, len));

		if (done < 0 && (errno != EAGAIN || fd_wait(fd, POLLOUT, -1) < 0))
			return -1;
		if (done > 0) {
			next += done;
			len -= (size_t)done;
		}
	}
	return 0;
}

ssize_t fd_read_full(int fd, void *data, size_t len)
{
	size_t total = 0;

	while (total < len) {
		ssize_t got = TEMP_FAILURE_RETRY(read(fd, (char *)data + total, len - total));

		if (got < 0)
			return -1;
		if (got == 0)
			break;
		total += (size_t)got;
	}
	return (ssize_t)total;
}

/* The lowest kept descriptor that is at least @from, or INT_MAX. */
static int next_kept(int from, const int *keep, size_t count)
{
	int lowest = INT_MAX;

	for (size_t i = 0; i < count; i++)
		if (keep[i] >= from && keep[i] < lowest)
			lowest = keep[i];
	return lowest;
}

/* For kernels before 5.9. */
static int close_listed(int first, const int *keep, size_t count)
{
	auto_fd int dir = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	char entries[2048] __attribute__((aligned(8)));
	long size;

	if (dir < 0)
		return -1;
	while ((size = syscall(SYS_getdents64, dir, entries, sizeof(entries))) > 0) {
		for (long at = 0; at < size;) {
			const struct dirent64 *entry = (const void *)(entries + at);
			int fd = (int)strtol(entry->d_name, NULL, 10);

			if (entry->d_name[0] != '.' && fd >= first && fd != dir &&
			    next_kept(fd, keep, count) != fd)
				close(fd);
			at += entry->d_reclen;
		}
	}
	return (int)size;
}

int fd_close_from(int first, const int *keep, size_t count)
{
	for (int from = first;;) {
		int kept = next_kept(from, keep, count);

		if (kept > from && syscall(SYS_close_range, from, kept - 1, 0) < 0)
			return close_listed(first, keep, count);
		if (kept == INT_MAX)
			return 0;
		from = kept + 1;
	}
}

int fd_fill_stdio(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
			return -1;
	return 0;
}

int fd_from_memory(const char *name, const void *data, size_t len)
{
	auto_fd int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0 || fd_write_all(fd, data, len) < 0 || lseek(fd, 0, SEEK_SET) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) < 0)
		return -1;
	return take_fd(&fd);
}

char *fd_path(int fd)
{
	char link[32], target[PATH_MAX];
	ssize_t length;

	(void)snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	length = readlink(link, target, sizeof(target));
	if (length == (ssize_t)sizeof(target)) {
		errno = ENAMETOOLONG;
		return NULL;
	}
	return length < 0 ? NULL : strndup(target, (size_t)length);
}

long long clock_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

int fd_wait(int fd, short events, int timeout_ms)
{
	long long deadline = clock_ms() + timeout_ms;
	struct pollfd wanted = { .fd = fd, .events = events };
	int ready;

	while ((ready = poll(&wanted, 1, timeout_ms)) < 0 && errno == EINTR) {
		long long left = deadline - clock_ms();

		if (timeout_ms >= 0)
			timeout_ms = left > 0 ? (int)left : 0;
	}
	return ready;
}

struct fd_name fd_name(int fd)
{
	struct fd_name name;

	(void)snprintf(name.text, sizeof(name.text), "/proc/self/fd/%d", fd);
	return name;
}
