/* Small operations on text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "base/buf.h"

static inline bool streq(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

static inline bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *text, const char *suffix);
/* Does @text match one of the NULL-terminated fnmatch(3) @patterns? */
bool text_matches(const char *text, const char *const *patterns);
bool text_has_control(const char *text);

/* Parses decimal digits and nothing else. False if there are none, or the value passes @max. */
bool text_to_uint(const char *text, unsigned long long max, unsigned long long *value);

/* The length of the valid UTF-8 character at @text, of which @len bytes remain; 0 if invalid. */
size_t text_utf8_length(const char *text, size_t len);
/*
 * For a valid character of @length bytes: its code if it is DEL, a C1 control, or is invisible or
 * breaks or reverses a line; else 0.
 */
unsigned int text_misleading_code(const char *text, size_t length);
/* Appends @text, safe for a terminal: those, other controls and invalid UTF-8 become \xNN. */
void text_escape(struct buf *out, const char *text);
/* Appends @text as one word for a POSIX shell, quoted only if it needs to be. */
void text_shell_quote(struct buf *out, const char *text);

void base64_encode(struct buf *out, const void *data, size_t len);
/* Skips newlines; false on any other byte outside the alphabet. */
bool base64_decode(struct buf *out, const char *text, size_t len);

/* @bytes (at most 64) from the kernel's random source, in hexadecimal. */
char *text_random_hex(size_t bytes) __attribute__((returns_nonnull));
