#include "proxy/http_text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int http_fault(struct err *err, int status, const char *format, ...)
{
	char cause[sizeof(err->cause)];
	va_list args;

	va_start(args, format);
	(void)vsnprintf(cause, sizeof(cause), format, args);
	va_end(args);
	err_set(err, "%s", cause);
	err->status = status;
	return -1;
}

void http_escape(struct buf *out, const char *text, size_t len)
{
	for (size_t i = 0; i < len; i++) {
		unsigned char byte = (unsigned char)text[i];

		if (isalnum(byte) || (byte && strchr("-_.~", byte)))
			buf_add_char(out, (char)byte);
		else
			buf_addf(out, "%%%02X", byte);
	}
}

void http_unescape(struct buf *out, const char *text, size_t len)
{
	for (size_t i = 0; i < len; i++) {
		if (text[i] == '%' && i + 2 < len && isxdigit((unsigned char)text[i + 1]) &&
		    isxdigit((unsigned char)text[i + 2])) {
			const char digits[] = { text[i + 1], text[i + 2], '\0' };

			buf_add_char(out, (char)strtol(digits, NULL, 16));
			i += 2;
		} else {
			buf_add_char(out, text[i]);
		}
	}
}
