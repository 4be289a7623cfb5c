/*
 * Runs outside the jail. The notes and Slurm's files are in the state directory, which it trusts.
 * A log's path is the jail's, and is never opened here. Text that cannot be moved stays where
 * `sjail --log` shows it, so no failure is an error.
 */
#include "job/late_text.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"

#define NOTE_VERSION 1
#define NOTES_DIR "late"
#define NOTE_MAX (64U << 10)
#define NOTES_AT_ONCE 256 /* so that a large array does not slow each command */
#define NOTE_SECONDS 900  /* how long after a job's end text is still expected */
#define TEXT_MAX (1U << 20)

static char *note_path(const struct policy *policy, const char *job, int stream)
{
	return xasprintf("%s/" NOTES_DIR "/%s.%d", policy->project_state, job, stream);
}

void late_text_expect(const struct policy *policy, const char *job, int stream, const char *log,
		      int log_fd)
{
	auto_json struct json_object *note = json_object_new_object();
	auto_free char *path = note_path(policy, job, stream);
	auto_free char *dir = path_parent(path);
	auto_free char *from = fd_path(stream);
	const char *text;
	struct stat st;

	if (!from || fstat(log_fd, &st) < 0)
		return;
	/* Nothing can be added to a log such as /dev/null, so Slurm's empty file is of no more use.
	 */
	if (!S_ISREG(st.st_mode)) {
		if (fstat(stream, &st) == 0 && st.st_nlink && !st.st_size)
			unlink(from);
		return;
	}
	json_add_int(note, "version", NOTE_VERSION);
	json_add_str(note, "from", from);
	json_add_str(note, "log", log);
	json_add_int(note, "inode", (int64_t)st.st_ino);
	text = json_text(note);
	/* The job's umask is the user's, and may leave no access. */
	if (mkdir(dir, 0700) == 0)
		chmod(dir, 0700);
	if (file_replace(AT_FDCWD, path, text, strlen(text), 0600) == 0)
		chmod(path, 0600);
}

void late_text_cancel(const struct policy *policy, const char *job)
{
	for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
		auto_free char *path = note_path(policy, job, stream);

		unlink(path);
	}
}

/* The name may by now lead to another file, which only this jail and not the job's could write. */
static void move_text(int from, int log, int64_t inode)
{
	auto_buf struct buf text = { 0 };
	struct stat st;

	if (fstat(log, &st) < 0 || !S_ISREG(st.st_mode) || (int64_t)st.st_ino != inode ||
	    buf_read_all(&text, from, TEXT_MAX) < 0 || fd_write_all(log, text.data, text.len) < 0)
		return;
	if (fstat(from, &st) == 0 && (size_t)st.st_size == text.len && ftruncate(from, 0) < 0)
		errno = 0; /* the text then shows twice, which loses nothing */
}

static void deliver(int dir, const char *name, int (*open_log)(const char *log, void *context),
		    void *context)
{
	auto_json struct json_object *note = NULL;
	auto_buf struct buf text = { 0 };
	auto_fd int from = -1;
	auto_fd int log = -1;
	struct err ignored;
	struct stat st;

	if (file_read(dir, name, &text, NOTE_MAX) == 0)
		note = json_parse(buf_str(&text), text.len, &ignored);
	if (json_get_int(note, "version", 0) == NOTE_VERSION && json_get_str(note, "from") &&
	    json_get_str(note, "log"))
		from = open(json_get_str(note, "from"), O_RDWR | O_NOFOLLOW | O_CLOEXEC);
	if (from >= 0 && fstat(from, &st) == 0 && st.st_size > 0) {
		/* Another command is at it. Where there are no locks, text may show twice. */
		if (flock(from, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
			return;
		log = open_log(json_get_str(note, "log"), context);
	}
	if (log >= 0)
		move_text(from, log, json_get_int(note, "inode", 0));
	if (fstatat(dir, name, &st, 0) == 0 && time(NULL) - st.st_mtime > NOTE_SECONDS)
		unlinkat(dir, name, 0);
}

void late_text_deliver(const struct policy *policy, int (*open_log)(const char *log, void *context),
		       void *context)
{
	auto_free char *path = path_join(policy->project_state, NOTES_DIR);
	DIR *dir = opendir(path);
	const struct dirent *item;

	if (!dir)
		return;
	for (int i = 0; i < NOTES_AT_ONCE && (item = readdir(dir)); i++)
		if (item->d_name[0] != '.')
			deliver(dirfd(dir), item->d_name, open_log, context);
	closedir(dir);
}
