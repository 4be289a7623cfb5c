/* What differs between llhttp and http-parser. configure chooses one; only http.c calls these. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#ifdef WITH_LLHTTP
#include <llhttp.h>

typedef llhttp_t http_parser;
typedef llhttp_settings_t http_parser_settings;

static inline void parser_init(http_parser *parser, bool reply, const http_parser_settings *calls)
{
	llhttp_init(parser, reply ? HTTP_RESPONSE : HTTP_REQUEST, calls);
}

/* A callback returns this to stop at the present byte. */
static inline int parser_pause(http_parser *parser)
{
	(void)parser;
	return HPE_PAUSED;
}

/* Returns the bytes used, or -1 with *@fault set. No bytes stand for the end of the stream. */
static inline ssize_t parser_run(http_parser *parser, const http_parser_settings *calls,
				 const char *data, size_t len, const char **fault)
{
	llhttp_errno_t result = len > 0 ? llhttp_execute(parser, data, len) : llhttp_finish(parser);

	(void)calls;
	if (result == HPE_OK)
		return (ssize_t)len;
	if (result == HPE_PAUSED)
		return len > 0 ? llhttp_get_error_pos(parser) - data : 0;
	*fault = llhttp_get_error_reason(parser) ?: llhttp_errno_name(result);
	return -1;
}

#define parser_keeps_alive(parser) llhttp_should_keep_alive(parser)
#define parser_method(parser) llhttp_method_name((parser)->method)

#else
#include <http_parser.h>

static inline void parser_init(http_parser *parser, bool reply, const http_parser_settings *calls)
{
	(void)calls;
	http_parser_init(parser, reply ? HTTP_RESPONSE : HTTP_REQUEST);
}

static inline int parser_pause(http_parser *parser)
{
	http_parser_pause(parser, 1);
	return 0;
}

static inline ssize_t parser_run(http_parser *parser, const http_parser_settings *calls,
				 const char *data, size_t len, const char **fault)
{
	size_t used = http_parser_execute(parser, calls, data, len);
	enum http_errno result = HTTP_PARSER_ERRNO(parser);

	*fault = http_errno_description(result);
	return result == HPE_OK || result == HPE_PAUSED ? (ssize_t)used : -1;
}

#define parser_keeps_alive(parser) http_should_keep_alive(parser)
#define parser_method(parser) http_method_str((parser)->method)

#endif
