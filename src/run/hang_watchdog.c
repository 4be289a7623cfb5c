#include "run/hang_watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <time.h>
#include <unistd.h>

#include "base/err.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/strv.h"
#include "base/text.h"

#define NOTICE_SECONDS 5
#define GIVE_UP_SECONDS 120
#define STACK_BYTES (256 << 10)
#define CALL_BYTES_MAX 4096
#define UNKNOWN_PATH "a path of your environment or config"

static bool done_within(struct hang_watchdog *watchdog, int seconds)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += seconds;
	while (sem_timedwait(&watchdog->done, &deadline) < 0)
		if (errno != EINTR)
			return false;
	return true;
}

/* The string at @address in this process, or NULL if there is none. */
static char *string_at(unsigned long long address)
{
	auto_fd int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
	char text[PATH_MAX];
	ssize_t length = pread(memory, text, sizeof(text), (off_t)address);

	return length > 0 && memchr(text, '\0', (size_t)length) ? xstrdup(text) : NULL;
}

/*
 * The path in the system call that the main thread waits in, whichever code made it. Such a call
 * starts with a path, with a descriptor, or with both.
 */
static char *awaited_path(void)
{
	auto_buf struct buf call = { 0 };
	auto_strv struct strv words = { 0 };
	auto_free char *name = NULL, *dir = NULL;
	unsigned long long first;

	(void)file_read(AT_FDCWD, "/proc/self/syscall", &call, CALL_BYTES_MAX);
	strv_split(&words, buf_str(&call), " ");
	if (words.n < 3)
		return xstrdup(UNKNOWN_PATH);
	first = strtoull(words.v[1], NULL, 16);
	name = (int)first == AT_FDCWD ? NULL : string_at(first);
	if (!name)
		name = string_at(strtoull(words.v[2], NULL, 16));
	if (name && name[0] == '/')
		return take_ptr(&name);
	dir = first <= INT_MAX ? fd_path((int)first) : NULL;
	if (dir && name && name[0] && !text_has_control(name))
		return path_join(dir, name);
	return xstrdup(dir ? dir : UNKNOWN_PATH);
}

/* A signal's handler would not do: only a fatal signal ends a wait for NFS or the automounter. */
static void *wait_and_tell(void *context)
{
	auto_free char *path = NULL;
	struct err err;

	if (done_within(context, NOTICE_SECONDS))
		return NULL;
	path = awaited_path();
	err_set(&err, "waiting for %s", path);
	err_report(STDERR_FILENO, "sjail", &err);
	if (done_within(context, GIVE_UP_SECONDS - NOTICE_SECONDS))
		return NULL;
	str_replace(&path, awaited_path());
	err_set(&err, "the filesystem of %s does not answer", path);
	err_remedy(&err, "take it out of PATH or your config, or tell your administrator");
	err_report(STDERR_FILENO, "sjail", &err);
	_exit(EXIT_SJAIL);
}

void hang_watchdog_start(struct hang_watchdog *watchdog)
{
	pthread_attr_t attributes;

	sem_init(&watchdog->done, 0, 0);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	watchdog->started =
		pthread_create(&watchdog->thread, &attributes, wait_and_tell, watchdog) == 0;
	pthread_attr_destroy(&attributes);
}

void hang_watchdog_stop(struct hang_watchdog *watchdog)
{
	sem_post(&watchdog->done);
	if (watchdog->started)
		pthread_join(watchdog->thread, NULL);
	sem_destroy(&watchdog->done);
}
