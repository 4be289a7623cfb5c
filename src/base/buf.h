/* A growing byte buffer. Zeroed is empty. Once anything was added, a NUL follows the data. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "base/err.h"

struct buf {
	char *data;
	size_t len;
	size_t cap;
};

void buf_free(struct buf *buf);
#define auto_buf __attribute__((cleanup(buf_free)))

/* Makes room for @more bytes, and returns where they go. Follow with buf_commit(). */
char *buf_reserve(struct buf *buf, size_t more) __attribute__((returns_nonnull));
void buf_commit(struct buf *buf, size_t added);

void buf_add(struct buf *buf, const void *data, size_t len);
void buf_add_str(struct buf *buf, const char *text);
void buf_add_char(struct buf *buf, char byte);
void buf_addf(struct buf *buf, const char *format, ...) PRINTF_LIKE(2);

/* Drops the first @len bytes. */
void buf_consume(struct buf *buf, size_t len);
/* The data as a string, "" when empty; valid until the next change. */
const char *buf_str(const struct buf *buf) __attribute__((returns_nonnull));
/* Hands over the data as a string, leaving the buffer empty. */
char *buf_take(struct buf *buf) __attribute__((returns_nonnull));

/* Appends one read(2) of @fd, and returns what it returned. Retries on EINTR. */
ssize_t buf_read_some(struct buf *buf, int fd);
/* Appends all of @fd. Returns -1 with errno set: EFBIG once the buffer passes @limit. */
int buf_read_all(struct buf *buf, int fd, size_t limit);
