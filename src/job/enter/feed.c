#include "job/enter/feed.h"

#include <fcntl.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"

#define LINE_MAX_BYTES 65536 /* a longer line is split */
#define READS_AT_ONCE 64     /* so that a busy task does not hold up its own signals */

void feed_follow(struct feed *feed, int stream, int to)
{
	auto_free char *path = xasprintf("/proc/self/fd/%d", stream);
	struct stat st;

	feed->to = to;
	if (fstat(stream, &st) < 0 || !S_ISREG(st.st_mode))
		return;
	/* It was made under the user's umask, which may forbid reading. */
	fchmod(stream, 0600);
	feed->from = open(path, O_RDWR | O_CLOEXEC);
	feed->watch = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	if (feed->watch >= 0)
		inotify_add_watch(feed->watch, path, IN_MODIFY);
}

void feed_label(struct feed *feed, int from, int to, const char *label)
{
	fcntl(from, F_SETFL, O_NONBLOCK);
	feed->from = from;
	feed->to = to;
	feed->label = xstrdup(label);
}

int feed_fd(const struct feed *feed)
{
	return feed->label ? feed->from : feed->watch;
}

static void flush(struct feed *feed, bool last)
{
	auto_buf struct buf out = { 0 };
	size_t at = 0;

	while (at < feed->begun.len) {
		const char *line = feed->begun.data + at;
		size_t left = feed->begun.len - at;
		const char *end = feed->label ? memchr(line, '\n', left) : NULL;
		size_t length = end ? (size_t)(end - line) + 1 : left;

		if (feed->label && !end && !last && left < LINE_MAX_BYTES)
			break;
		buf_add_str(&out, feed->label ? feed->label : "");
		buf_add(&out, line, length);
		if (feed->label && !end)
			buf_add_char(&out, '\n');
		at += length;
	}
	buf_consume(&feed->begun, at);
	(void)fd_write_all(feed->to, out.data, out.len);
}

void feed_copy(struct feed *feed)
{
	char events[1024];

	while (feed->watch >= 0 && read(feed->watch, events, sizeof(events)) > 0)
		continue;
	for (int i = 0; feed->from >= 0 && i < READS_AT_ONCE; i++) {
		ssize_t got = buf_read_some(&feed->begun, feed->from);

		flush(feed, false);
		if (got == 0 && feed->label)
			fd_release(&feed->from);
		if (got <= 0)
			break;
	}
}

void feed_finish(struct feed *feed)
{
	struct stat st;

	feed_copy(feed);
	flush(feed, true);
	if (!feed->label && feed->from >= 0 && fstat(feed->from, &st) == 0 &&
	    st.st_size == lseek(feed->from, 0, SEEK_CUR) && ftruncate(feed->from, 0) < 0)
		errno = 0; /* the notices then show twice, which loses nothing */
	fd_release(&feed->from);
	fd_release(&feed->to);
	fd_release(&feed->watch);
	str_replace(&feed->label, NULL);
	buf_free(&feed->begun);
}
