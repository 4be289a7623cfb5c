/*
 * Runs outside the jail, on the jail's text. Whatever that is, no line of the result starts with
 * "#" and a word, and none ends in CR LF. Each change also applies to a line that looks as if it
 * had been changed, which is what makes it reversible.
 */
#include "job/script_text.h"

#include "base/text.h"

#define GUARD "# "

static bool is_directive(const char *line)
{
	size_t lead = strspn(line, "# \t");

	return lead && line[lead - 1] == '#' && line[lead] && line[lead] != '\n';
}

/* sbatch refuses CR LF in a file, but not in --wrap. Such a line gets a space at its end. */
static bool ends_in_return(const char *line, size_t length)
{
	while (length && line[length - 1] == ' ')
		length--;
	return length && line[length - 1] == '\r';
}

void script_text_disarm(struct buf *out, const char *script)
{
	while (*script) {
		size_t length = strcspn(script, "\n");

		if (is_directive(script))
			buf_add_str(out, GUARD);
		buf_add(out, script, length);
		if (ends_in_return(script, length))
			buf_add_char(out, ' ');
		script += length;
		if (*script)
			buf_add_char(out, *script++);
	}
}

char *script_text_restore(const char *text)
{
	auto_buf struct buf script = { 0 };

	while (*text) {
		size_t length;

		if (starts_with(text, GUARD) && is_directive(text + strlen(GUARD)))
			text += strlen(GUARD);
		length = strcspn(text, "\n");
		buf_add(&script, text,
			length - (ends_in_return(text, length) && text[length - 1] == ' '));
		text += length;
		if (*text)
			buf_add_char(&script, *text++);
	}
	return buf_take(&script);
}
