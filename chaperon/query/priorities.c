#include "chaperon/query/priorities.h"

#include <ctype.h>

#include "base/mem.h"
#include "base/text.h"
#include "chaperon/query/output.h"

#define TAG_BYTES 8

/* @id starts with a job's id, or with the header's word for one. */
static bool is_shown(const struct jobs *jobs, const char *id)
{
	id += strspn(id, " ");
	return !isdigit((unsigned char)*id) || jobs_find(jobs, (uint32_t)strtoul(id, NULL, 10));
}

/* sprio's own formats give one line for each job, which starts with its id. */
static void keep_lines(const struct jobs *jobs, const char *text, struct buf *out)
{
	for (size_t len; *text; text += len) {
		len = strcspn(text, "\n");
		len += text[len] == '\n';
		if (is_shown(jobs, text))
			buf_add(out, text, len);
	}
}

/* Each row is the tag, the id, a colon, and then the user's format. */
static void keep_tagged(const struct jobs *jobs, const char *text, const char *tag, struct buf *out)
{
	for (bool shown = true;;) {
		const char *next = strstr(text, tag);
		const char *colon = next ? strchr(next, ':') : NULL;

		if (shown)
			buf_add(out, text, next ? (size_t)(next - text) : strlen(text));
		if (!colon)
			return;
		shown = is_shown(jobs, next + strlen(tag));
		text = colon + 1;
	}
}

int priorities_show(struct query *query, const struct jobs *jobs, struct err *err)
{
	const char *format =
		query_value(query, "format", query_find(query, "long") ? NULL : "SPRIO_FORMAT");
	auto_free char *tag = text_random_hex(TAG_BYTES);
	auto_strv struct strv more = { 0 };
	auto_buf struct buf kept = { 0 };
	int status;

	if (query_find(query, "weights"))
		return query_run(query, NULL, err);
	if (format)
		strv_pushf(&more, "--format=%s%%i:%s", tag, format);
	status = output_run_held(query, &more, err);
	if (status < 0)
		return -1;
	if (format)
		keep_tagged(jobs, buf_str(&query->held), tag, &kept);
	else
		keep_lines(jobs, buf_str(&query->held), &kept);
	output_write(query, &kept);
	return status;
}
