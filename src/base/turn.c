/* Making a directory is atomic everywhere, while locks may be missing or hold on one host only. */
#include "base/turn.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"

#define TRIES 7
#define PAUSE_MS 20 /* at most; it doubles with each try */
#define ABANDONED_SECONDS 60
#define DEAD_SECONDS 86400

static bool seems_abandoned(const char *path)
{
	struct stat st;
	time_t age = stat(path, &st) == 0 ? time(NULL) - st.st_mtime : 0;

	/* For the next comer: whoever takes it at once could lose it to another's removal. */
	if (age > DEAD_SECONDS)
		rmdir(path);
	return age > ABANDONED_SECONDS;
}

bool turn_take(const char *path)
{
	for (int i = 0; mkdir(path, 0700) < 0; i++) {
		if (errno != EEXIST || i == TRIES || seems_abandoned(path))
			return false;
		poll(NULL, 0, 1 + (int)((clock_ms() + getpid()) % (PAUSE_MS << i)));
	}
	return true;
}

void turn_give_back(const char *path)
{
	rmdir(path);
}

off_t turn_file_size(int fd)
{
	struct statx st;

	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE, &st) < 0)
		return -1;
	return (off_t)st.stx_size;
}

static int append(const char *path, const char *line)
{
	auto_fd int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	/* A line that a full disk cut short must not take this one with it. */
	auto_free char *text = xasprintf("\n%s\n", line);

	if (fd < 0 || turn_file_size(fd) < 0 || fd_write_all(fd, text, strlen(text)) < 0)
		return -1;
	return close(take_fd(&fd));
}

int turn_append(const char *path, const char *line)
{
	auto_free char *turn = xasprintf("%s.turn", path);
	int result;

	if (!turn_take(turn))
		return -1;
	result = append(path, line);
	turn_give_back(turn);
	return result;
}
