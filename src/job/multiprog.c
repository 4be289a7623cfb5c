#include "job/multiprog.h"

#include "base/buf.h"
#include "base/mem.h"
#include "base/text.h"

#define BLANKS " \t\r\v\f"
#define RANK_MAX (1L << 22)

struct line {
	int number;
	char *ranks;
	char *command; /* NULL if the line has none */
};

static void line_free(struct line *line)
{
	str_replace(&line->ranks, NULL);
	str_replace(&line->command, NULL);
}

/* Reads the next line that is neither blank nor a comment, joining continued ones. */
static bool next_line(const char **text, struct line *line)
{
	while (**text) {
		auto_buf struct buf joined = { 0 };
		const char *start, *rest;
		bool continued;

		do {
			size_t length = strcspn(*text, "\n");

			continued = length && (*text)[length - 1] == '\\';
			buf_add(&joined, *text, length - continued);
			*text += length + ((*text)[length] ? 1 : 0);
			line->number++;
		} while (continued && **text);
		start = joined.data + strspn(joined.data, BLANKS);
		if (!*start || *start == '#')
			continue;
		rest = start + strcspn(start, BLANKS);
		str_replace(&line->ranks, xstrndup(start, (size_t)(rest - start)));
		rest += strspn(rest, BLANKS);
		str_replace(&line->command, *rest ? xstrdup(rest) : NULL);
		return true;
	}
	return false;
}

static bool parse_range(char *range, long *low, long *high)
{
	char *dash = strchr(range, '-');
	unsigned long long first = 0, last = 0;
	bool valid;

	if (dash)
		*dash = '\0';
	valid = text_to_uint(range, RANK_MAX, &first) &&
		text_to_uint(dash ? dash + 1 : range, RANK_MAX, &last);
	if (dash)
		*dash = '-';
	*low = (long)first;
	*high = (long)last;
	return valid;
}

struct coverage {
	char *seen;
	long tasks;
	bool fixed;    /* the count was asked for */
	bool wildcard; /* a "*" line has taken the rest */
};

static int cover(struct coverage *coverage, const char *ranks, struct err *err)
{
	auto_strv struct strv ranges = { 0 };

	if (streq(ranks, "*")) {
		coverage->wildcard = true;
		return 0;
	}
	if (coverage->wildcard)
		return err_set(err, "Task range specification with asterisk must be last");
	strv_split(&ranges, ranks, ",");
	strv_each(range, &ranges) {
		long low, high;

		if (!parse_range(*range, &low, &high))
			return err_set(err, "Invalid task range specification (%s)", *range);
		if (low > high)
			return err_set(err, "Invalid task range, %ld-%ld", low, high);
		if (high >= coverage->tasks && coverage->fixed)
			return err_set(err, "Invalid task id, %ld >= ntasks", high);
		if (high >= coverage->tasks)
			coverage->tasks = high + 1;
		for (long rank = low; rank <= high; rank++)
			if (coverage->seen[rank]++)
				return err_set(err, "Duplicate record for task %ld", rank);
	}
	return 0;
}

int multiprog_check(const char *config, const char *name, long *tasks, struct err *err)
{
	auto_free char *seen = xcalloc(RANK_MAX + 1, 1);
	struct coverage coverage = { seen, *tasks ? *tasks : 1, *tasks != 0, false };
	__attribute__((cleanup(line_free))) struct line line = { 0 };

	while (next_line(&config, &line)) {
		if (!line.command)
			return err_verbatim(err, 1,
					    "srun: error: Line %d of configuration file %s invalid",
					    line.number, name);
		if (cover(&coverage, line.ranks, err) < 0)
			return err_verbatim(err, 1,
					    "srun: error: %s\n"
					    "srun: error: Line %d of configuration file %s invalid",
					    err->cause, line.number, name);
	}
	for (long rank = 0; !coverage.wildcard && rank < coverage.tasks; rank++)
		if (rank > RANK_MAX || !seen[rank])
			return err_verbatim(err, 1,
					    "srun: error: Configuration file %s invalid, no record "
					    "for task id %ld",
					    name, rank);
	*tasks = coverage.tasks;
	return 0;
}

/* The place of @rank among @ranks, for %o; -1 if it is not there. */
static long offset_in(const char *ranks, long rank)
{
	auto_strv struct strv ranges = { 0 };
	long offset = 0, low, high;

	if (streq(ranks, "*"))
		return rank;
	strv_split(&ranges, ranks, ",");
	strv_each(range, &ranges) {
		if (!parse_range(*range, &low, &high))
			break;
		if (rank >= low && rank <= high)
			return offset + rank - low;
		offset += high - low + 1;
	}
	return -1;
}

static bool split_command(const char *text, long rank, long offset, struct strv *argv)
{
	while (*text) {
		auto_buf struct buf word = { 0 };

		for (; *text && !strchr(BLANKS, *text); text++) {
			const char *quote = *text == '\'' ? strchr(text + 1, '\'') : NULL;

			if (*text == '\'' && !quote)
				return false;
			if (quote) {
				buf_add(&word, text + 1, (size_t)(quote - text - 1));
				text = quote;
			} else if (*text == '%' && text[1]) {
				if (strchr("to", *++text))
					buf_addf(&word, "%ld", *text == 't' ? rank : offset);
			} else if (*text == '\\' && text[1]) {
				buf_add_char(&word, *++text);
			} else {
				buf_add_char(&word, *text);
			}
		}
		strv_take(argv, buf_take(&word));
		text += strspn(text, BLANKS);
	}
	return true;
}

bool multiprog_command(const char *config, long rank, struct strv *argv)
{
	__attribute__((cleanup(line_free))) struct line line = { 0 };

	while (next_line(&config, &line)) {
		long offset = offset_in(line.ranks, rank);

		if (offset >= 0)
			return line.command && split_command(line.command, rank, offset, argv);
	}
	return false;
}
