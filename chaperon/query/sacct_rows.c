/*
 * Runs outside. sacct is given the user's columns behind two of ours, UID and WorkDir; a step has
 * neither, and follows its job. Its formats take no text to mark a row with, and a job's name can
 * hold a newline. So nothing is shown unless every line has the header's shape: its length, or its
 * count of a random delimiter. The two halves of a row cannot both have that.
 */
#include "chaperon/query/sacct_rows.h"

#include "base/mem.h"
#include "base/text.h"
#include "chaperon/query/output.h"
#include "policy/clients.h"

/* sacct's own, which are the same from 22.05 to 26.05. */
#define DEFAULT_FIELDS "jobid,jobname,partition,account,alloccpus,state,exitcode"
#define MARK_BYTES 8
#define UID_WIDTH 10
#define ENTRY_ROOM 48 /* more than an entry's path has after the project's state */
/* sacct does not cut numbers. In narrower columns they could make a row as long as two. */
#define WIDTH_MIN 10

static size_t shape_of(const struct sacct_layout *layout, const char *line)
{
	size_t marks = 0;

	if (!layout->mark)
		return strlen(line);
	for (; (line = strstr(line, layout->mark)); line++)
		marks++;
	return marks;
}

/* Ends the text of the column at *@line, which has @width if it is padded, and moves past it. */
static const char *take_column(const struct sacct_layout *layout, char **line, size_t width)
{
	char *start = *line, *end = layout->mark ? strstr(start, layout->mark) : start + width;

	*line = end + (layout->mark ? strlen(layout->mark) : 1);
	while (!layout->mark && end > start && end[-1] == ' ')
		end--;
	*end = '\0';
	return start;
}

static void add_line(const struct sacct_layout *layout, const char *line, struct buf *out)
{
	for (const char *end; layout->mark && (end = strstr(line, layout->mark));) {
		buf_add(out, line, (size_t)(end - line));
		line = end + strlen(layout->mark);
		if (*line || layout->trailing)
			buf_add_str(out, layout->delimiter);
	}
	buf_add_str(out, line);
	buf_add_char(out, '\n');
}

bool sacct_rows_keep(const struct policy *policy, const struct sacct_layout *layout,
		     const char *text, struct buf *out)
{
	size_t shape = 0, number = 0, header_lines = layout->mark ? 1 : 2;
	size_t ours = layout->mark ? 2 : UID_WIDTH + layout->dir_width + 2;
	bool shown = false;

	for (const char *end; (end = strchr(text, '\n')); text = end + 1, number++) {
		auto_free char *line = xstrndup(text, (size_t)(end - text));
		char *rest = line;
		const char *uid, *dir;

		if (!number)
			shape = shape_of(layout, line);
		if (shape <= ours || shape_of(layout, line) != shape)
			return false;
		uid = take_column(layout, &rest, UID_WIDTH);
		dir = take_column(layout, &rest, layout->dir_width);
		if (number >= header_lines && (*uid || *dir))
			shown = scope_has(policy, (uid_t)strtoul(uid, NULL, 10), dir);
		if (number < header_lines ? layout->header : shown)
			add_line(layout, rest, out);
	}
	return !*text;
}

/* sacct keeps one width for a field however often it is named, and takes any prefix of its name. */
static bool can_be_padded(const char *format)
{
	static const char *const ours[] = { "all", "uid", "workdir" };
	auto_strv struct strv fields = { 0 };

	strv_split(&fields, format, ", \t\n\v\f\r");
	strv_each(field, &fields) {
		size_t len = strcspn(*field, "%");
		long width = (*field)[len] ? strtol(*field + len + 1, NULL, 10) : WIDTH_MIN;

		if (width > -WIDTH_MIN && width < WIDTH_MIN)
			return false;
		if (width > QUERY_VALUE_MAX || width < -QUERY_VALUE_MAX)
			return false;
		for (size_t i = 0; i < ARRAY_LEN(ours); i++)
			if (strncasecmp(*field, ours[i], len) == 0)
				return false;
	}
	return true;
}

/* Fills @args from the call's, and returns whether each of them allows this way. */
static bool build_args(const struct query *query, struct sacct_layout *layout, const char *mark,
		       struct strv *args)
{
	const char *fields = env_get(query->call.env.v, "SACCT_FORMAT");
	bool paddable = true;

	strv_pushf(args, "--format=UID%%%d,WorkDir%%-%zu", UID_WIDTH, layout->dir_width);
	if (!query_find(query, "format") && !query_find(query, "brief"))
		strv_pushf(args, "--format=%s", fields ? fields : DEFAULT_FIELDS);
	strv_each(arg, &query->call.args) {
		if (starts_with(*arg, "--parsable")) {
			layout->mark = mark;
			layout->trailing = streq(*arg, "--parsable");
		} else if (starts_with(*arg, "--delimiter=")) {
			layout->delimiter = strchr(*arg, '=') + 1;
		} else if (streq(*arg, "--noheader")) {
			layout->header = false;
		} else {
			strv_push(args, *arg);
		}
	}
	for (size_t i = 1; i < args->n; i++)
		if (starts_with(args->v[i], "--format="))
			paddable &= can_be_padded(strchr(args->v[i], '=') + 1);
	if (layout->mark) {
		strv_push(args, "--parsable");
		strv_pushf(args, "--delimiter=%s", mark);
	}
	return layout->mark || paddable;
}

int sacct_rows_show(struct query *query, const struct strv *selection, struct err *err)
{
	auto_free char *random = text_random_hex(MARK_BYTES);
	auto_free char *mark = xasprintf("<%s>", random);
	struct sacct_layout layout = { .delimiter = "|",
				       .header = true,
				       .dir_width =
					       strlen(query->policy->project_state) + ENTRY_ROOM };
	const struct strv asked = query->call.args;
	auto_strv struct strv args = { 0 };
	auto_buf struct buf kept = { 0 };
	auto_buf struct buf text = { 0 };
	int status;

	/* A wrapper may replace the format, and --long cannot be combined with one. */
	if (clients_has_wrapper(query->policy, "sacct") || query_find(query, "long") ||
	    query_find(query, "verbose") || !build_args(query, &layout, mark, &args))
		return SACCT_ROWS_UNSURE;
	strv_extend(&args, selection->v);
	query->call.args = args;
	status = output_run_held(query, NULL, err);
	query->call.args = asked;
	if (status != 0)
		return status;
	if (!sacct_rows_keep(query->policy, &layout, buf_str(&query->held), &kept))
		return SACCT_ROWS_UNSURE;
	rewrite_text(&query->rewrite, buf_str(&kept), kept.len, &text);
	output_write(query, &text);
	return 0;
}
