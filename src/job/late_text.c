/*
 * Runs outside the jail. The notes and Slurm's files are in the state directory, which it trusts.
 * A log's path is the jail's, and is never opened here. Text that cannot be moved stays where
 * `sjail --log` shows it, so no failure is an error.
 *
 * A note is a line of JSON. Jobs that end in one period of FILE_SECONDS append theirs to the file
 * of that period's number. A job that gets no turn there makes one whose name starts the same.
 */
#include "job/late_text.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "base/turn.h"
#include "base/wire.h"
#include "job/ledger.h"

#define NOTE_VERSION 2
#define NOTES_DIR "late-2"
#define NOTES_BYTES_MAX (64U << 20) /* in one file */
#define NOTES_AT_ONCE 256	    /* so that a large array does not slow each command */
#define NOTE_SECONDS 900	    /* how long after a job's end text is still expected */
#define FILE_SECONDS 300	    /* how long one file takes notes */
#define TEXT_MAX (1U << 20)
#define RUNS_AGAIN S_IXUSR /* on Slurm's file */
#define SETTLE_WAIT_MS 100 /* the waiter has ended, so all that it sent is there */

struct delivery {
	int (*open_log)(const char *log, void *context);
	void *context;
	int recent, expired; /* notes of each kind that may yet be looked at */
};

/* A forced job's file is not: that is its real log. */
static bool is_in_ledger(const struct policy *policy, const char *path)
{
	return path && ledger_entry_length(policy, path, strlen(path));
}

static void leave_note(const struct policy *policy, const char *job, const struct late_text *late,
		       struct json_object *note)
{
	auto_free char *dir = path_join(policy->project_state, NOTES_DIR);
	auto_free char *common = xasprintf("%s/%lld", dir, (long long)time(NULL) / FILE_SECONDS);
	auto_free char *own = xasprintf("%s.%s.%d", common, job, late->stream);
	const char *text = json_text(note);
	/* The job's umask is the user's, and may leave no access. */
	mode_t mask = umask(077);

	if (file_make_dirs(dir, 0700) == 0 && turn_append(common, text) < 0)
		file_replace(AT_FDCWD, own, text, strlen(text), 0600);
	umask(mask);
}

void late_text_expect(const struct policy *policy, const char *job, const struct late_text *late,
		      int socket)
{
	auto_json struct json_object *note = json_object_new_object();
	auto_free char *from = fd_path(late->stream);
	auto_buf struct buf body = { 0 };
	/* A file that a site's hook named may be shared by an array. */
	bool own = is_in_ledger(policy, from) && ledger_is_stream(path_base(from), job);
	struct stat file, log;

	if (!from || fstat(late->stream, &file) < 0 || !file.st_nlink ||
	    fstat(late->log_fd, &log) < 0)
		return;
	/* Nothing can be added to a log such as /dev/null, so an empty file is of no more use. */
	if (!S_ISREG(log.st_mode)) {
		if (own && !file.st_size)
			unlink(from);
		return;
	}
	wire_put_str(&body, from);
	if (own && socket >= 0 && wire_send(socket, 0, &body, &late->log_fd, 1) == 0)
		return;
	if (is_in_ledger(policy, from) && file.st_mode & RUNS_AGAIN &&
	    futimens(late->stream, NULL) == 0)
		fchmod(late->stream, 0600);
	json_add_int(note, "version", NOTE_VERSION);
	json_add_str(note, "from", from);
	json_add_bool(note, "own", own);
	json_add_str(note, "log", late->log);
	json_add_int(note, "inode", (int64_t)log.st_ino);
	leave_note(policy, job, late, note);
}

void late_text_cancel(const struct policy *policy)
{
	for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
		auto_free char *path = fd_path(stream);

		if (is_in_ledger(policy, path))
			fchmod(stream, 0600 | RUNS_AGAIN);
	}
}

/* Returns true if that left @from empty. */
static bool move_text(int from, int log)
{
	auto_buf struct buf text = { 0 };
	struct stat st;

	if (buf_read_all(&text, from, TEXT_MAX) < 0 || fd_write_all(log, text.data, text.len) < 0)
		return false;
	/* If more has come, this text shows twice, which loses nothing. */
	return fstat(from, &st) == 0 && (size_t)st.st_size == text.len &&
	       (!text.len || ftruncate(from, 0) == 0);
}

/* NFS would give a file that is still open another name. */
static void remove_file(const char *path, int *fd)
{
	fd_release(fd);
	unlink(path);
}

void late_text_settle(int socket)
{
	auto_frame struct frame frame = { 0 };
	struct err ignored;

	while (fd_wait(socket, POLLIN, 0) > 0 &&
	       wire_receive(socket, &frame, SETTLE_WAIT_MS, &ignored) > 0) {
		auto_free char *path = frame_str(&frame);
		auto_fd int from = open(path, O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);

		if (from >= 0 && frame.fd_count == 1 && move_text(from, frame.fds[0]))
			remove_file(path, &from);
	}
}

/* The name may by now lead to another file, which only this jail and not the job's could write. */
static int open_noted_log(struct json_object *note, const struct delivery *delivery)
{
	const char *path = json_get_str(note, "log");
	auto_fd int log = path ? delivery->open_log(path, delivery->context) : -1;
	struct stat st;

	if (log < 0 || fstat(log, &st) < 0 || !S_ISREG(st.st_mode) ||
	    (int64_t)st.st_ino != json_get_int(note, "inode", 0))
		return -1;
	return take_fd(&log);
}

static void follow_note(struct json_object *note, bool expired, const struct delivery *delivery)
{
	const char *path = json_get_str(note, "from");
	auto_fd int from = path ? open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC) : -1;
	auto_fd int log = -1;
	struct stat st;

	if (from < 0 || fstat(from, &st) < 0 || st.st_mode & RUNS_AGAIN)
		return;
	if (st.st_size) {
		/* Another command is at it. Where there are no locks, text may show twice. */
		if (flock(from, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
			return;
		log = open_noted_log(note, delivery);
		if (log < 0 || !move_text(from, log))
			return;
		futimens(from, (const struct timespec[]){ st.st_atim, st.st_mtim });
	}
	/* A file that changed lately may be a later run's, which has a note of its own. */
	if (expired && json_get_bool(note, "own") && time(NULL) - st.st_mtime > FILE_SECONDS)
		remove_file(path, &from);
}

/* From the last note back, while *@left lasts. Returns the length of what it did not reach. */
static size_t follow_notes(const struct buf *text, bool expired, int *left,
			   const struct delivery *delivery)
{
	size_t end = text->len;

	while (end && *left) {
		const char *newline = memrchr(text->data, '\n', end);
		const char *line = newline ? newline + 1 : text->data;
		struct err ignored;
		auto_json struct json_object *note =
			json_parse(line, (size_t)(text->data + end - line), &ignored);

		if (json_get_int(note, "version", 0) == NOTE_VERSION) {
			follow_note(note, expired, delivery);
			--*left;
		}
		end = newline ? (size_t)(newline - text->data) : 0;
	}
	return end;
}

/* Nobody appends to a file that has expired, so it can be cut down as its notes are followed. */
static void follow_file(const char *path, struct delivery *delivery)
{
	long long period = strtoll(path_base(path), NULL, 10);
	bool expired = period < (time(NULL) - NOTE_SECONDS) / FILE_SECONDS;
	int *left = expired ? &delivery->expired : &delivery->recent;
	auto_buf struct buf text = { 0 };
	size_t rest;

	if (!*left || (file_read(AT_FDCWD, path, &text, NOTES_BYTES_MAX) < 0 && errno != EISDIR))
		return;
	rest = follow_notes(&text, expired, left, delivery);
	/* The last newline stays, in case this pads the file. A directory is a dead turn. */
	if (expired && (rest ? truncate(path, (off_t)rest + 1) : remove(path)) < 0)
		errno = 0; /* the next command tries again */
}

void late_text_deliver(const struct policy *policy, int (*open_log)(const char *log, void *context),
		       void *context)
{
	struct delivery delivery = { open_log, context, NOTES_AT_ONCE, NOTES_AT_ONCE };
	auto_free char *dir = path_join(policy->project_state, NOTES_DIR);
	struct dirent **entries = NULL;
	int count = scandir(dir, &entries, NULL, versionsort);

	while (count-- > 0) {
		auto_free char *path = path_join(dir, entries[count]->d_name);

		if (entries[count]->d_name[0] != '.')
			follow_file(path, &delivery);
		free(entries[count]);
	}
	free(entries);
}
