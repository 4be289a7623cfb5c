#include "chaperon/query/priorities.h"

#include <ctype.h>

#include "base/mem.h"
#include "base/text.h"

#define TAG_BYTES 8

/* What starts with no id is the header, or goes on with the row before. */
static void begin_row(struct priorities *rows, const char *id)
{
	id += strspn(id, " ");
	if (isdigit((unsigned char)*id))
		rows->hidden = !jobs_find(rows->jobs, (uint32_t)strtoul(id, NULL, 10));
}

static void pass(const struct priorities *rows, struct buf *in, size_t len, struct buf *out)
{
	if (!rows->hidden)
		buf_add(out, buf_str(in), len);
	buf_consume(in, len);
}

/* sprio's own formats give a short line for each job, which starts with its id. */
static void keep_lines(struct priorities *rows, struct buf *in, struct buf *out)
{
	for (const char *end; (end = memchr(buf_str(in), '\n', in->len));) {
		begin_row(rows, in->data);
		pass(rows, in, (size_t)(end + 1 - in->data), out);
	}
}

/* Each row is the tag, the id, a colon, and then the user's format, which ends in a newline. */
static void keep_tagged(struct priorities *rows, struct buf *in, struct buf *out, bool last)
{
	size_t tag_len = strlen(rows->tag);
	const char *next;

	while ((next = memmem(buf_str(in), in->len, rows->tag, tag_len))) {
		pass(rows, in, (size_t)(next - in->data), out);
		next = memchr(in->data, ':', in->len);
		if (!next)
			return;
		begin_row(rows, in->data + tag_len);
		buf_consume(in, (size_t)(next + 1 - in->data));
	}
	/* The end may be the start of a tag. */
	if (!last && in->len > tag_len)
		pass(rows, in, in->len - tag_len, out);
	else if (last && (next = memrchr(buf_str(in), '\n', in->len)))
		pass(rows, in, (size_t)(next + 1 - in->data), out);
}

void priorities_filter(struct buf *in, struct buf *out, bool last, void *context)
{
	struct priorities *rows = context;

	if (rows->tag)
		keep_tagged(rows, in, out, last);
	else
		keep_lines(rows, in, out);
}

static void filter_errors(struct buf *in, struct buf *out, bool last, void *context)
{
	const struct priorities *rows = context;

	rewrite_stream(rows->rewrite, in, out, last);
}

int priorities_show(struct query *query, const struct jobs *jobs, struct err *err)
{
	const char *format =
		query_value(query, "format", query_find(query, "long") ? NULL : "SPRIO_FORMAT");
	auto_free char *tag = format ? text_random_hex(TAG_BYTES) : NULL;
	struct priorities rows = { .jobs = jobs, .rewrite = &query->rewrite, .tag = tag };
	auto_strv struct strv more = { 0 };
	int status;

	if (query_find(query, "weights"))
		return query_run(query, NULL, err);
	if (format)
		strv_pushf(&more, "--format=%s%%i:%s", tag, format);
	query->call.filter_out = priorities_filter;
	query->call.filter_err = filter_errors;
	query->call.context = &rows;
	status = query_run(query, &more, err);
	query->call.filter_out = query->call.filter_err = NULL;
	query->call.context = query;
	return status;
}
