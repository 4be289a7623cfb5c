/* Descriptors. These functions return -1 with errno set. Every new descriptor is close-on-exec. */
#pragma once

#include <errno.h>
#include <stddef.h>
#include <sys/types.h>
#include <unistd.h>

static inline void fd_release(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd); /* Linux frees it even on EINTR: never retry. */
	*fd = -1;
	errno = saved;
}
#define auto_fd __attribute__((cleanup(fd_release)))

/* Hands over the descriptor in *@slot, leaving -1. */
static inline int take_fd(int *slot)
{
	int fd = *slot;

	*slot = -1;
	return fd;
}

/* Writes everything, also to a non-blocking descriptor. */
int fd_write_all(int fd, const void *data, size_t len);
/* Reads @len bytes, or fewer at end of file, and returns the count. */
ssize_t fd_read_full(int fd, void *data, size_t len);

/* Closes every descriptor from @first up, except the @count listed in @keep. Allocates nothing. */
int fd_close_from(int first, const int *keep, size_t count);
/* Opens /dev/null on whichever of 0, 1 and 2 is closed, so that no later open lands there. */
int fd_fill_stdio(void);

/* A sealed in-memory file that holds @data, positioned at its start. */
int fd_from_memory(const char *name, const void *data, size_t len);
/* The kernel's path for @fd, which the caller frees, or NULL. */
char *fd_path(int fd);

/* Waits for poll(2) @events. Returns 1 when ready, 0 after @timeout_ms (-1: no limit), or -1. */
int fd_wait(int fd, short events, int timeout_ms);
/* Milliseconds on the monotonic clock. */
long long clock_ms(void);

struct fd_name {
	char text[32];
};

/* A path that names the open file @fd itself. */
struct fd_name fd_name(int fd);
