/*
 * A row is: one byte, the start mark, "UID WORKDIR", the end mark, and what the user asked for.
 * The byte is there because --Format takes text only after a field.
 */
#include "chaperon/query/rows.h"

#include "base/mem.h"
#include "base/text.h"

#define MARK_BYTES 12
#define HEADER_TAG "UID WORK_DIR"

/* The format is fixed before the marks are drawn, so the jail cannot put one in a hidden row. */
static char *new_mark(void)
{
	auto_free char *random = text_random_hex(MARK_BYTES);

	return xasprintf("<%s>", random);
}

void rows_init(struct rows *rows, struct rewrite *rewrite)
{
	*rows = (struct rows){ .rewrite = rewrite, .start = new_mark(), .end = new_mark() };
}

void rows_free(struct rows *rows)
{
	free(rows->start);
	free(rows->end);
}

char *rows_option(const struct rows *rows, const char *format, bool named)
{
	if (named)
		return xasprintf("--Format=userid:1%s,userid:0 ,workdir:0%s,%s", rows->start,
				 rows->end, format);
	return xasprintf("--format=%%1U%s%%U %%Z%s%s", rows->start, rows->end, format);
}

static bool tag_in_scope(const struct policy *policy, char *tag)
{
	char *space = strchr(tag, ' ');
	unsigned long long uid;

	if (streq(tag, HEADER_TAG))
		return true;
	if (!space)
		return false;
	*space = '\0';
	return text_to_uint(tag, UINT32_MAX, &uid) && scope_has(policy, (uid_t)uid, space + 1);
}

/* @row follows a start mark. */
static void take_row(struct rows *rows, const char *row, size_t len, struct buf *out)
{
	const char *end = memmem(row, len, rows->end, strlen(rows->end));
	auto_free char *tag = end ? xstrndup(row, (size_t)(end - row)) : NULL;

	if (!tag || !tag_in_scope(rows->rewrite->policy, tag))
		return;
	end += strlen(rows->end);
	rewrite_text(rows->rewrite, end, len - (size_t)(end - row), out);
}

/* Before the first tag come only the date and the cluster's name. */
static void take_piece(struct rows *rows, const char *piece, size_t len, struct buf *out)
{
	if (rows->begun)
		take_row(rows, piece, len, out);
	else
		buf_add(out, piece, len);
}

void rows_filter(struct buf *in, struct buf *out, bool last, void *context)
{
	struct rows *rows = context;
	const char *at = buf_str(in), *end = at + in->len;
	size_t mark_len = strlen(rows->start);

	for (const char *mark; (mark = memmem(at, (size_t)(end - at), rows->start, mark_len));) {
		take_piece(rows, at, (size_t)(mark - at) - (mark > at), out);
		rows->begun = true;
		at = mark + mark_len;
	}
	if (last) {
		/* A client that was killed may have stopped within the next row's tag. */
		const char *newline = memrchr(at, '\n', (size_t)(end - at));

		if (newline)
			take_piece(rows, at, (size_t)(newline + 1 - at), out);
		at = end;
	}
	buf_consume(in, (size_t)(at - buf_str(in)));
}
