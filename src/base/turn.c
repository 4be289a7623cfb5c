/* Making a directory is atomic everywhere, while locks may be missing or hold on one host only. */
#include "base/turn.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <time.h>

#include "base/fd.h"

#define TRIES 7
#define PAUSE_MS 20 /* at most; it doubles with each try */
#define ABANDONED_SECONDS 60

static bool seems_abandoned(const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 && time(NULL) - st.st_mtime > ABANDONED_SECONDS;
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
