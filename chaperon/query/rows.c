/*
 * Runs outside. The jail chooses the format, and anyone the text of a hidden row; both are fixed
 * before the marks are drawn. A hidden row is never held, so no limit can tell of its size.
 *
 * A row is: one byte, the start mark, the tag, the end mark, and what the user asked for. The byte
 * is there because --Format takes text only after a field. The tag is "UID WORKDIR", or for sprio,
 * which has no such column, the job's id.
 */
#include "chaperon/query/rows.h"

#include <ctype.h>

#include "base/mem.h"
#include "base/text.h"

#define MARK_BYTES 12

static bool tag_in_scope(const struct rewrite *rewrite, const char *tag)
{
	char *rest;
	uint32_t number = (uint32_t)strtoul(tag, &rest, 10);

	if (rest == tag)
		return streq(tag, "UID WORK_DIR") || streq(tag, "JOBID");
	if (*rest)
		return scope_has(rewrite->policy, number, rest + 1);
	return rewrite->jobs && jobs_find(rewrite->jobs, number);
}

static void pass(struct rows *rows, const char *from, const char *to)
{
	if (!rows->hidden && to > from)
		buf_add(&rows->shown, from, (size_t)(to - from));
}

/* These two return how far they got. A line with no id is the header, or part of the row before. */
static const char *take_lines(struct rows *rows, const char *at, const char *end)
{
	for (const char *newline; (newline = memchr(at, '\n', (size_t)(end - at)));) {
		if (isdigit((unsigned char)at[strspn(at, " ")]))
			rows->hidden =
				!jobs_find(rows->rewrite->jobs, (uint32_t)strtoul(at, NULL, 10));
		pass(rows, at, newline + 1);
		at = newline + 1;
	}
	return at;
}

static const char *take_tagged(struct rows *rows, const char *at, const char *end, bool last)
{
	size_t len = strlen(rows->start);
	const char *mark, *stop;

	while ((mark = memmem(at, (size_t)(end - at), rows->start, len))) {
		auto_free char *tag = NULL;

		pass(rows, at, mark - (mark > at));
		stop = memmem(mark, (size_t)(end - mark), rows->end, len);
		if (!stop)
			return mark - (mark > at);
		tag = xstrndup(mark + len, (size_t)(stop - mark) - len);
		rows->hidden = !tag_in_scope(rows->rewrite, tag);
		at = stop + len;
	}
	/* What is left may end in the start of the next row, where a killed client stopped. */
	if (last)
		stop = memrchr(at, '\n', (size_t)(end - at));
	else
		stop = (size_t)(end - at) <= len ? NULL : end - len - 1;
	if (!stop)
		return at;
	pass(rows, at, stop + 1);
	return stop + 1;
}

void rows_filter(struct buf *in, struct buf *out, bool last, void *context)
{
	struct rows *rows = context;
	const char *at = buf_str(in), *end = at + in->len;

	end = rows->start ? take_tagged(rows, at, end, last) : take_lines(rows, at, end);
	buf_consume(in, (size_t)(end - at));
	rewrite_stream(rows->rewrite, &rows->shown, out, last);
}

int rows_run(struct query *query, const char *format, bool named, struct err *err)
{
	auto_free char *random = text_random_hex(MARK_BYTES);
	auto_free char *start = xasprintf("<%s(", random), *end = xasprintf(")%s>", random);
	struct rows rows = { &query->rewrite, format ? start : NULL, end, false, { 0 } };
	const char *tag = streq(query->request->client, "sprio") ? "%i" : "%U %Z";
	auto_strv struct strv more = { 0 };
	int status;

	if (named)
		strv_pushf(&more, "--Format=userid:1%s,userid:0 ,workdir:0%s,%s", start, end,
			   format);
	else if (format)
		strv_pushf(&more, "--format=%%1%c%s%s%s%s", tag[1], start, tag, end, format);
	query->call.filter_out = rows_filter;
	query->call.filter_err = NULL;
	query->call.context = &rows;
	status = query_run(query, &more, err);
	query->call.filter_out = NULL;
	query->call.context = query;
	buf_free(&rows.shown);
	return status;
}
