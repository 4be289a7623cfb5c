#include "base/stall_watchdog.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdint.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/bounded_call.h"
#include "base/err.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/strv.h"
#include "base/text.h"

#define LOOK_SECONDS 2
#define CALL_BYTES_MAX 4096

static struct stall_watch watch;
static pid_t watched; /* the process that has the thread, or 0 */
static pthread_t thread;
static sem_t done;
static atomic_bool stepped;
static struct strv suspects;
static pthread_mutex_t suspects_lock = PTHREAD_MUTEX_INITIALIZER;

/* The string at @address in this process, or NULL if there is none. */
static char *string_at(unsigned long long address)
{
	char text[PATH_MAX];
	const struct iovec to = { text, sizeof(text) };
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	const struct iovec from = { (void *)(uintptr_t)address, sizeof(text) };
	ssize_t length = process_vm_readv(getpid(), &to, 1, &from, 1, 0);

	return length > 0 && memchr(text, '\0', (size_t)length) ? xstrdup(text) : NULL;
}

static bool moves_data(long number)
{
	return number == SYS_read || number == SYS_write || number == SYS_pread64 ||
	       number == SYS_pwrite64 || number == SYS_getdents64 || number == SYS_fstat;
}

/* The path in a line of /proc/self/syscall. A call starts with one, a descriptor, or both. */
static char *path_in_call(const char *call)
{
	auto_strv struct strv words = { 0 };
	auto_free char *name = NULL, *dir = NULL;
	unsigned long long first;

	strv_split(&words, call, " ");
	if (words.n < 4)
		return NULL;
	first = strtoull(words.v[1], NULL, 16);
	if ((int)first != AT_FDCWD && first > INT_MAX)
		name = string_at(first);
	else if (!moves_data(strtol(words.v[0], NULL, 10)))
		name = string_at(strtoull(words.v[2], NULL, 16));
	if (name && name[0] == '/')
		return take_ptr(&name);
	if ((int)first == AT_FDCWD)
		dir = getcwd(NULL, 0);
	else if (first <= INT_MAX)
		dir = fd_path((int)first);
	if (!dir || dir[0] != '/' || path_within(dir, "/dev"))
		return NULL;
	return name && name[0] && !text_has_control(name) ? path_join(dir, name) : take_ptr(&dir);
}

/* What the main thread has waited for since the look that saw @last_call, or NULL. */
static char *awaited_path(char **last_call)
{
	auto_buf struct buf call = { 0 };
	bool same;

	(void)file_read(AT_FDCWD, "/proc/self/syscall", &call, CALL_BYTES_MAX);
	same = !atomic_exchange(&stepped, false) && streq(*last_call, buf_str(&call));
	str_replace(last_call, xstrdup(buf_str(&call)));
	return same ? path_in_call(*last_call) : NULL;
}

/* No cache answers this. */
static void ask_server(void *path)
{
	struct statfs st;

	(void)statfs(path, &st);
}

static char *copy_suspect(size_t index)
{
	char *path;

	pthread_mutex_lock(&suspects_lock);
	path = index < suspects.n ? xstrdup(suspects.v[index]) : NULL;
	pthread_mutex_unlock(&suspects_lock);
	return path;
}

static char *silent_suspect(void)
{
	static struct call_bound bound = { .seconds = LOOK_SECONDS };
	static size_t at;
	char *path;

	if (bound.overdue > 0)
		return copy_suspect(at);
	for (at = 0; (path = copy_suspect(at)); at++) {
		if (!bounded_call(&bound, ask_server, free, path))
			return copy_suspect(at);
		free(path);
	}
	return NULL;
}

static bool is_asked_to_end(void)
{
	sigset_t pending;

	return sigpending(&pending) == 0 &&
	       (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM));
}

static __attribute__((noreturn)) void give_up(const char *path)
{
	struct err err;

	err_set(&err, "the filesystem of %s does not answer", path);
	err_remedy(&err, "%s", watch.remedy);
	err_report(watch.fd, watch.prefix, &err);
	if (watch.before_exit)
		watch.before_exit(watch.socket, &err);
	_exit(watch.status);
}

/* A signal's handler would not do: only a fatal signal ends a wait for NFS or the automounter. */
static void *wait_and_tell(void *unused)
{
	auto_free char *last_call = xstrdup(""), *named = xstrdup("");
	long long answered = clock_ms();
	struct err err;

	for (int look = 0; !posted_within(&done, LOOK_SECONDS); look++) {
		auto_free char *path = awaited_path(&last_call);

		if (!path && look)
			path = silent_suspect();
		if (posted_within(&done, 0))
			break;
		if (!path) {
			answered = clock_ms();
		} else if (is_asked_to_end() ||
			   (watch.give_up_seconds &&
			    clock_ms() - answered >= watch.give_up_seconds * 1000LL)) {
			give_up(path);
		} else if (!streq(path, named)) {
			err_set(&err, "waiting for %s", path);
			err_report(watch.fd, watch.prefix, &err);
			str_replace(&named, take_ptr(&path));
		}
	}
	return unused;
}

void stall_watchdog_start(const struct stall_watch *wanted)
{
	stall_watchdog_stop();
	watch = *wanted;
	sem_init(&done, 0, 0);
	watched = thread_start_masked(&thread, wait_and_tell, NULL) ? getpid() : 0;
}

void stall_watchdog_suspect(const char *path)
{
	pthread_mutex_lock(&suspects_lock);
	if (path && !strv_has(&suspects, path))
		strv_push(&suspects, path);
	pthread_mutex_unlock(&suspects_lock);
}

void stall_watchdog_step(void)
{
	atomic_store_explicit(&stepped, true, memory_order_relaxed);
}

void stall_watchdog_stop(void)
{
	if (watched != getpid())
		return;
	sem_post(&done);
	pthread_join(thread, NULL);
	watched = 0;
}
