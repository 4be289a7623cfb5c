/*
 * Runs outside, on text that the jail chose. The result holds only letters, digits and
 * "_-./,:=+@", or a final "%N". It is one word, and no part of it but its start can begin an
 * option.
 */
#include "chaperon/wrapper/inert.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/text.h"

/* A wrapper's own words are decoded too, so this is nothing that a site would write: not "_x86_".
 */
#define OPENING "_sjx"
#define OPENING_LENGTH (sizeof(OPENING) - 1)
#define ESCAPE OPENING "%02x_"
#define ESCAPE_LENGTH (OPENING_LENGTH + 3)
#define NOTHING OPENING "00_"

static bool is_letter_or_digit(char byte)
{
	return isascii(byte) && isalnum((unsigned char)byte);
}

static bool begins_escape(const char *at)
{
	return starts_with(at, OPENING) && isxdigit((unsigned char)at[OPENING_LENGTH]) &&
	       isxdigit((unsigned char)at[OPENING_LENGTH + 1]);
}

static bool is_inert(const char *text, const char *at)
{
	switch (*at) {
	case '_':
		return !begins_escape(at);
	case '-': /* A wrapper may cut a word at "=" or ",", and pass the pieces on. */
		return at == text || (at == text + 1 && text[0] == '-') ||
		       is_letter_or_digit(at[-1]);
	case ':': /* Alone, it separates the components of a job. */
		return at == text || at[-1] != '=';
	case '%': /* printf(1) makes spaces of "%5s". An array's "%5" is left for wrappers to read.
		   */
		return at[1] > '0' && !at[1 + strspn(at + 1, "0123456789")];
	default:
		return is_letter_or_digit(*at) || strchr("./,=+@", *at);
	}
}

char *inert_encode(const char *text)
{
	struct buf out = { 0 };

	for (const char *at = text; *at; at++) {
		if (is_inert(text, at))
			buf_add_char(&out, *at);
		else
			buf_addf(&out, ESCAPE, (unsigned char)*at);
	}
	/* An empty value would vanish, and its option would take the next word. */
	if (!text[0] || (ends_with(text, "=") && strchr(text, '=')[1] == '\0'))
		buf_add_str(&out, NOTHING);
	return buf_take(&out);
}

char *inert_protect(const char *text)
{
	struct buf out = { 0 };

	for (const char *at = text; *at; at++) {
		if (begins_escape(at))
			buf_addf(&out, ESCAPE, (unsigned char)*at);
		else
			buf_add_char(&out, *at);
	}
	return buf_take(&out);
}

void inert_decode(char *text)
{
	char *to = text;

	while (*text) {
		if (begins_escape(text) && text[ESCAPE_LENGTH - 1] == '_') {
			char byte = (char)strtol(text + OPENING_LENGTH, NULL, 16);

			if (byte)
				*to++ = byte;
			text += ESCAPE_LENGTH;
		} else {
			*to++ = *text++;
		}
	}
	*to = '\0';
}
