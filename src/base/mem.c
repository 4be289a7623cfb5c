#include "base/mem.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void *checked(void *memory)
{
	if (!memory) {
		(void)fputs("sjail: out of memory\n", stderr);
		_exit(EXIT_SJAIL);
	}
	return memory;
}

void *xcalloc(size_t count, size_t size)
{
	return checked(calloc(count ? count : 1, size ? size : 1));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
	return checked(reallocarray(old, count ? count : 1, size ? size : 1));
}

char *xstrdup(const char *text)
{
	return text ? checked(strdup(text)) : NULL;
}

char *xstrndup(const char *text, size_t length)
{
	return checked(strndup(text, length));
}

char *xvasprintf(const char *format, va_list args)
{
	char *text = NULL;

	return checked(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	text = xvasprintf(format, args);
	va_end(args);
	return text;
}

void str_replace(char **slot, char *value)
{
	free(*slot);
	*slot = value;
}

void *array_grow(void *array, size_t count, size_t size)
{
	/* The capacity is the next power of two, so it need not be stored. */
	if (!array || (count & (count - 1)) == 0)
		array = xreallocarray(array, count ? count * 2 : 1, size);
	memset((char *)array + count * size, 0, size);
	return array;
}
