/* Allocation that ends the program when memory runs out, and scoped cleanup. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include "base/err.h"

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))

/* Returns zeroed memory. */
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xreallocarray(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
/* NULL gives NULL. */
char *xstrdup(const char *text);
char *xstrndup(const char *text, size_t length) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));
char *xvasprintf(const char *format, va_list args)
	__attribute__((format(printf, 1, 0), returns_nonnull));

/* Frees *@slot and stores @value, which the slot now owns. */
void str_replace(char **slot, char *value);

/* Grows @array, which holds @count elements, by a zeroed one, and yields a pointer to it. */
#define ARRAY_PUSH(array, count) \
	((array) = array_grow((array), (count), sizeof(*(array))), &(array)[(count)++])
void *array_grow(void *array, size_t count, size_t size) __attribute__((returns_nonnull));

static inline void mem_release(void *slot)
{
	free(*(void **)slot);
}
#define auto_free __attribute__((cleanup(mem_release)))

/* Hands over the pointer in *@slot, leaving NULL. */
static inline void *take_ptr(void *slot)
{
	void *value = *(void **)slot;

	*(void **)slot = NULL;
	return value;
}
