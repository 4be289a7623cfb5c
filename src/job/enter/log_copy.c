#include "job/enter/log_copy.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"

#define LINE_MAX_BYTES 65536 /* a longer line is split */
#define READS_AT_ONCE 64     /* so that a busy task does not hold up its own signals */

void log_copy_follow(struct log_copy *copy, int stream, int to)
{
	struct stat st;

	copy->to = to;
	if (fstat(stream, &st) < 0 || !S_ISREG(st.st_mode))
		return;
	/* It was made under the user's umask, which may forbid reading. */
	if ((st.st_mode & 0600) != 0600)
		fchmod(stream, 0600);
	copy->followed = stream;
}

void log_copy_label(struct log_copy *copy, int from, int to, const char *label)
{
	fcntl(from, F_SETFL, O_NONBLOCK);
	copy->from = from;
	copy->to = to;
	copy->label = xstrdup(label);
}

int log_copy_fd(const struct log_copy *copy)
{
	return copy->label ? copy->from : -1;
}

bool log_copy_follows(const struct log_copy *copy)
{
	return copy->followed;
}

static void flush(struct log_copy *copy, bool last)
{
	auto_buf struct buf out = { 0 };
	size_t at = 0;

	while (at < copy->begun.len) {
		const char *line = copy->begun.data + at;
		size_t left = copy->begun.len - at;
		const char *end = copy->label ? memchr(line, '\n', left) : NULL;
		size_t length = end ? (size_t)(end - line) + 1 : left;

		if (copy->label && !end && !last && left < LINE_MAX_BYTES)
			break;
		buf_add_str(&out, copy->label ? copy->label : "");
		buf_add(&out, line, length);
		if (copy->label && !end)
			buf_add_char(&out, '\n');
		at += length;
	}
	buf_consume(&copy->begun, at);
	if (fd_write_all(copy->to, out.data, out.len) == 0 || copy->failed)
		return;
	copy->failed = true;
	if (copy->label)
		(void)dprintf(STDERR_FILENO,
			      "%ssjail: some of the task's output is lost: %s\n"
			      "  fix: make room for its file, and run the step again\n",
			      copy->label, strerror(errno));
}

void log_copy_run(struct log_copy *copy)
{
	struct stat st;

	if (copy->followed && copy->from < 0 && fstat(copy->followed, &st) == 0 && st.st_size)
		copy->from = open(fd_name(copy->followed).text, O_RDWR | O_CLOEXEC);
	for (int i = 0; copy->from >= 0 && i < READS_AT_ONCE; i++) {
		ssize_t got = buf_read_some(&copy->begun, copy->from);

		flush(copy, false);
		if (got == 0 && copy->label)
			fd_release(&copy->from);
		if (got <= 0)
			break;
	}
}

void log_copy_finish(struct log_copy *copy)
{
	struct stat st;

	log_copy_run(copy);
	flush(copy, true);
	if (!copy->label && !copy->failed && copy->from >= 0 && fstat(copy->from, &st) == 0 &&
	    st.st_size == lseek(copy->from, 0, SEEK_CUR) && ftruncate(copy->from, 0) < 0)
		errno = 0; /* the notices then show twice, which loses nothing */
	copy->followed = 0;
	fd_release(&copy->from);
	fd_release(&copy->to);
	str_replace(&copy->label, NULL);
	buf_free(&copy->begun);
}
