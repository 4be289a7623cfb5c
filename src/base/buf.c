#include "base/buf.h"

#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/mem.h"

#define READ_SIZE 16384

void buf_free(struct buf *buf)
{
	free(buf->data);
	*buf = (struct buf){ 0 };
}

char *buf_reserve(struct buf *buf, size_t more)
{
	if (more > SIZE_MAX / 4 - buf->len)
		abort();
	if (!buf->data || buf->len + more >= buf->cap) {
		size_t cap = buf->cap ? buf->cap : 128;

		while (cap <= buf->len + more)
			cap *= 2;
		buf->data = xreallocarray(buf->data, cap, 1);
		buf->cap = cap;
		buf->data[buf->len] = '\0';
	}
	return buf->data + buf->len;
}

void buf_commit(struct buf *buf, size_t added)
{
	buf->len += added;
	buf->data[buf->len] = '\0';
}

void buf_add(struct buf *buf, const void *data, size_t len)
{
	char *end = buf_reserve(buf, len);

	if (len)
		memcpy(end, data, len);
	buf_commit(buf, len);
}

void buf_add_str(struct buf *buf, const char *text)
{
	buf_add(buf, text, strlen(text));
}

void buf_add_char(struct buf *buf, char byte)
{
	buf_add(buf, &byte, 1);
}

void buf_addf(struct buf *buf, const char *format, ...)
{
	auto_free char *text = NULL;
	va_list args;
	int length;

	va_start(args, format);
	length = vasprintf(&text, format, args);
	va_end(args);
	if (length < 0)
		abort();
	buf_add(buf, text, (size_t)length);
}

void buf_consume(struct buf *buf, size_t len)
{
	if (!buf->data)
		return;
	if (len > buf->len)
		len = buf->len;
	buf->len -= len;
	memmove(buf->data, buf->data + len, buf->len + 1);
}

const char *buf_str(const struct buf *buf)
{
	return buf->data ? buf->data : "";
}

char *buf_take(struct buf *buf)
{
	char *data = buf->data ? buf->data : xcalloc(1, 1);

	*buf = (struct buf){ 0 };
	return data;
}

ssize_t buf_read_some(struct buf *buf, int fd)
{
	char *end = buf_reserve(buf, READ_SIZE - 1);
	ssize_t got = TEMP_FAILURE_RETRY(read(fd, end, buf->cap - buf->len - 1));

	if (got > 0)
		buf_commit(buf, (size_t)got);
	return got;
}

int buf_read_all(struct buf *buf, int fd, size_t limit)
{
	ssize_t got;

	while ((got = buf_read_some(buf, fd)) > 0) {
		if (buf->len > limit) {
			errno = EFBIG;
			return -1;
		}
	}
	return (int)got;
}
