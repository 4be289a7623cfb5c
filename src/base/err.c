#include "base/err.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "base/buf.h"
#include "base/fd.h"
#include "base/text.h"

/* Formats through a copy, since an argument may point into @out. */
__attribute__((format(printf, 3, 0))) static void format_into(char *out, size_t size,
							      const char *format, va_list args)
{
	char text[sizeof(((struct err *)0)->cause)];
	int saved = errno;
	int length = vsnprintf(text, size, format, args);

	if (length >= (int)size)
		memcpy(text + size - 4, "...", 4);
	memcpy(out, text, strlen(text) + 1);
	errno = saved;
}

__attribute__((format(printf, 2, 0))) static void start(struct err *err, const char *format,
							va_list args)
{
	format_into(err->cause, sizeof(err->cause), format, args);
	err->remedy[0] = '\0';
	err->errnum = 0;
	err->status = 0;
	err->verbatim = err->fatal = false;
}

PRINTF_LIKE(2) static void set_cause(struct err *err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	format_into(err->cause, sizeof(err->cause), format, args);
	va_end(args);
}

int err_set(struct err *err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	start(err, format, args);
	va_end(args);
	return -1;
}

int err_errno(struct err *err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	start(err, format, args);
	va_end(args);
	err->errnum = errno;
	set_cause(err, "%s: %s", err->cause, strerror(err->errnum));
	if (err->errnum == EAGAIN)
		err_remedy(err, "%s", ERR_PROCESS_LIMIT_REMEDY);
	errno = err->errnum;
	return -1;
}

int err_remedy(struct err *err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	format_into(err->remedy, sizeof(err->remedy), format, args);
	va_end(args);
	return -1;
}

int err_prefix(struct err *err, const char *format, ...)
{
	char context[sizeof(err->cause)];
	va_list args;

	va_start(args, format);
	format_into(context, sizeof(context), format, args);
	va_end(args);
	set_cause(err, "%s: %s", context, err->cause);
	return -1;
}

int err_verbatim(struct err *err, int status, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	start(err, format, args);
	va_end(args);
	err->status = status;
	err->verbatim = true;
	return -1;
}

int err_fatal(struct err *err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	start(err, format, args);
	va_end(args);
	err->status = 1;
	err->verbatim = err->fatal = true;
	return -1;
}

/* Callers blame a quota or the file itself, since any write can meet this limit. */
static bool met_size_limit(const struct err *err, struct rlimit *limit)
{
	return err->errnum == EFBIG && getrlimit(RLIMIT_FSIZE, limit) == 0 &&
	       limit->rlim_cur != RLIM_INFINITY;
}

void err_report(int fd, const char *prefix, const struct err *err)
{
	auto_buf struct buf out = { 0 };
	struct rlimit limit;

	if (err->verbatim) {
		buf_add_str(&out, err->cause);
	} else {
		buf_addf(&out, "%s: ", prefix);
		text_escape(&out, err->cause);
	}
	if (met_size_limit(err, &limit)) {
		buf_addf(&out, "\n  fix: `ulimit -f` limits files to %llu bytes; raise it",
			 (unsigned long long)limit.rlim_cur);
	} else if (err->remedy[0]) {
		buf_add_str(&out, "\n  fix: ");
		text_escape(&out, err->remedy);
	}
	buf_add_char(&out, '\n');
	(void)fd_write_all(fd, out.data, out.len);
}
