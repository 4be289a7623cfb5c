/* A batch script: sbatch's checks on it, and its #SBATCH lines. */
#include <strings.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "chaperon/grammar/parse.h"

#define BLANKS " \t\n\v\f\r"
#define ERROR "sbatch: error: "
#define EXIT_BAD_DIRECTIVE 255
/* From this release on, a backslash keeps a space outside quotes in its word. */
#define ESCAPED_SPACE_SINCE 2405

static const char *fault_in(const struct buf *script)
{
	const char *text = buf_str(script);

	if (script->len == 0)
		return ERROR "Batch script is empty!";
	if (text[strspn(text, BLANKS)] == '\0')
		return ERROR "Batch script contains only whitespace!";
	if (!starts_with(text, "#!"))
		return ERROR
			"This does not look like a batch script.  The first\n" ERROR
			"line must start with #! followed by the path to an interpreter.\n" ERROR
			"For instance: #!/bin/sh";
	if (strlen(text) != script->len)
		return ERROR "The Slurm controller does not allow scripts that\n" ERROR
			     "contain a NULL character '\\0'.";
	if (strstr(text, "\r\n"))
		return ERROR "Batch script contains DOS line breaks (\\r\\n)\n" ERROR
			     "instead of expected UNIX line breaks (\\n).";
	return NULL;
}

bool script_next_line(struct script_line *line)
{
	size_t length = strcspn(line->next, "\n");

	if (*line->next == '\0')
		return false;
	str_replace(&line->text, xstrndup(line->next, length));
	line->next += length + (line->next[length] == '\n');
	line->number++;
	return true;
}

void script_line_free(struct script_line *line)
{
	free(line->text);
}

static bool is_blank(char byte)
{
	return byte != '\0' && strchr(BLANKS, byte);
}

static const char *skip_blanks(const char *text)
{
	return text + strspn(text, BLANKS);
}

static bool starts_with_word(const char *text, const char *word)
{
	size_t length = strlen(word);

	return strncasecmp(text, word, length) == 0 &&
	       (text[length] == '\0' || is_blank(text[length]));
}

static bool is_separator(const char *text)
{
	return starts_with_word(text, "hetjob") || starts_with_word(text, "packjob");
}

/* Reads the word at *@cursor and steps past it. Returns the quote that is left open, or 0. */
static char read_word(const char **cursor, int release, struct buf *word)
{
	const char *at = *cursor;
	bool escaped = false;
	char quote = 0;

	for (; *at; at++) {
		bool kept_space = escaped && *at == ' ' && release >= ESCAPED_SPACE_SINCE;

		if (!quote && !kept_space && (is_blank(*at) || (*at == '#' && !escaped)))
			break;
		if (escaped) {
			buf_add_char(word, *at);
			escaped = false;
		} else if (*at == '\\') {
			escaped = true;
		} else if (*at == quote) {
			quote = 0;
		} else if (!quote && (*at == '"' || *at == '\'')) {
			quote = *at;
		} else {
			buf_add_char(word, *at);
		}
	}
	*cursor = at;
	return quote;
}

int script_split(struct submission *submission, const struct script_line *line, const char *text,
		 struct strv *words, struct err *err)
{
	for (;;) {
		const char *at = skip_blanks(text);
		auto_buf struct buf word = { 0 };
		char quote;

		/* A separator ends the line wherever it stands, and so does an empty word. */
		if (is_separator(at)) {
			submission->old_separator |= starts_with_word(at, "packjob");
			return 0;
		}
		if (*at == ':')
			return err_fatal(err, "sbatch: fatal: %s: line %u: Unexpected `:` in [%s]",
					 line->file, line->number, text);
		quote = read_word(&at, submission->release, &word);
		if (quote)
			return err_fatal(err, "sbatch: fatal: %s: line %u: Unmatched `%c` in [%s]",
					 line->file, line->number, quote, text);
		if (word.len == 0)
			return 0;
		if (words->n == DIRECTIVE_WORDS_MAX) {
			err_set(err, "the directives of %s have more than %d words", line->file,
				DIRECTIVE_WORDS_MAX);
			return err_remedy(err, "leave out the repeated ones");
		}
		strv_take(words, buf_take(&word));
		text = at;
	}
}

static int check_comment(const struct script_line *line, struct err *err)
{
	static const char *const markers[] = { "#BB", "#BB_LUA", "#DW" };

	for (size_t i = 0; i < ARRAY_LEN(markers); i++) {
		if (!starts_with(line->text, markers[i]) ||
		    !starts_with_word(line->text, markers[i]))
			continue;
		err_set(err,
			"%s on line %u of %s is refused: Slurm would stage the files outside the "
			"sandbox",
			markers[i], line->number, line->file);
		return err_remedy(err, "copy the data in the job script");
	}
	return 0;
}

/* Adds the directives of component @index, and empties @words. */
static int add_directives(struct submission *submission, size_t index, struct strv *words,
			  struct err *err)
{
	auto_strv struct strv rest = { 0 };

	if (options_scan(submission, index, FROM_DIRECTIVE, strv_array(words), &rest, err) < 0)
		return -1;
	if (rest.n > 0)
		return err_verbatim(err, EXIT_BAD_DIRECTIVE,
				    ERROR "Invalid directive found in batch script: %s", rest.v[0]);
	strv_free(words);
	return 0;
}

/* Makes sure that component @index exists. The script and its arguments stay with the last. */
static int reach_component(struct submission *submission, size_t index, struct err *err)
{
	if (index < submission->component_count)
		return 0;
	if (component_add(submission, err) < 0)
		return -1;
	submission->components[index].command = submission->components[index - 1].command;
	submission->components[index - 1].command = (struct strv){ 0 };
	return 0;
}

static int read_directives(struct submission *submission, struct err *err)
{
	__attribute__((cleanup(script_line_free))) struct script_line line = {
		.file = submission->script_name,
		.next = submission->script,
	};
	auto_strv struct strv words = { 0 };
	size_t index = 0;

	while (script_next_line(&line)) {
		bool old_marker = starts_with(line.text, "#SLURM");
		const char *text = skip_blanks(line.text);

		if (*text != '\0' && *text != '#')
			break;
		if (check_comment(&line, err) < 0)
			return -1;
		if (!old_marker && !starts_with(line.text, "#SBATCH"))
			continue;
		submission->components[index].old_marker |= old_marker;
		text = skip_blanks(line.text + (old_marker ? strlen("#SLURM") : strlen("#SBATCH")));
		if (is_separator(text)) {
			if (add_directives(submission, index, &words, err) < 0)
				return -1;
			if (reach_component(submission, ++index, err) < 0)
				return -1;
		}
		if (script_split(submission, &line, text, &words, err) < 0)
			return -1;
	}
	return add_directives(submission, index, &words, err);
}

int submission_parse_script(struct submission *submission, const char *name,
			    const struct buf *script, struct err *err)
{
	const char *fault;

	if (submission->stopped || submission_find(submission, 0, "wrap"))
		return 0;
	fault = fault_in(script);
	if (fault)
		return err_verbatim(err, 1, "%s", fault);
	str_replace(&submission->script, xstrdup(buf_str(script)));
	str_replace(&submission->script_name, xstrdup(name ? path_base(name) : "stdin"));
	return read_directives(submission, err);
}
