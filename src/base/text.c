#include "base/text.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdint.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/mem.h"

static const char base64_digits[] =
	"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

bool ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), tail = strlen(suffix);

	return length >= tail && streq(text + length - tail, suffix);
}

bool text_matches(const char *text, const char *const *patterns)
{
	for (; patterns && *patterns; patterns++)
		if (fnmatch(*patterns, text, 0) == 0)
			return true;
	return false;
}

static bool is_control(char byte)
{
	return (unsigned char)byte < 0x20 || byte == 0x7f;
}

bool text_has_control(const char *text)
{
	for (; *text; text++)
		if (is_control(*text))
			return true;
	return false;
}

bool text_to_uint(const char *text, unsigned long long max, unsigned long long *value)
{
	unsigned long long total = 0;

	if (!text || !*text)
		return false;
	for (; *text; text++) {
		unsigned int digit = (unsigned int)(*text - '0');

		if (digit > 9 || digit > max || total > (max - digit) / 10)
			return false;
		total = total * 10 + digit;
	}
	*value = total;
	return true;
}

size_t text_utf8_length(const char *text, size_t len)
{
	static const uint32_t lowest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;
	size_t length;
	uint32_t point;

	if (len == 0 || bytes[0] < 0x80)
		return len ? 1 : 0;
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
		return 0;
	length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	if (length > len)
		return 0;
	point = bytes[0] & (0x7fU >> length);
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		point = point << 6 | (bytes[i] & 0x3f);
	}
	if (point < lowest[length] || point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
		return 0;
	return length;
}

unsigned int text_misleading_code(const char *text, size_t length)
{
	const unsigned char *c = (const unsigned char *)text;
	unsigned int code = length == 1 ? c[0] : c[0] & (0x7fU >> length);

	for (size_t i = 1; i < length; i++)
		code = code << 6 | (c[i] & 0x3fU);
	if ((code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
	    (code >= 0x200b && code <= 0x200f) || (code >= 0x2060 && code <= 0x2069) ||
	    code == 0x61c || code == 0xfeff)
		return code;
	return 0;
}

void text_escape(struct buf *out, const char *text)
{
	for (size_t left = strlen(text); left;) {
		size_t length = text_utf8_length(text, left);

		if (length == 0 || is_control(*text) || text_misleading_code(text, length)) {
			buf_addf(out, "\\x%02x", (unsigned char)*text);
			length = 1;
		} else {
			buf_add(out, text, length);
		}
		text += length;
		left -= length;
	}
}

void text_shell_quote(struct buf *out, const char *text)
{
	bool plain = *text;

	for (const char *byte = text; plain && *byte; byte++)
		plain = strchr(base64_digits, *byte) || strchr("_-.,:@%", *byte);
	if (plain) {
		buf_add_str(out, text);
		return;
	}
	buf_add_char(out, '\'');
	for (; *text; text++) {
		if (*text == '\'')
			buf_add_str(out, "'\\''");
		else
			buf_add_char(out, *text);
	}
	buf_add_char(out, '\'');
}

void base64_encode(struct buf *out, const void *data, size_t len)
{
	const unsigned char *bytes = data;
	size_t size = (len + 2) / 3 * 4;
	char *next = buf_reserve(out, size);

	for (size_t at = 0; at < len; at += 3) {
		size_t count = len - at < 3 ? len - at : 3;
		uint32_t group = 0;

		for (size_t i = 0; i < count; i++)
			group |= (uint32_t)bytes[at + i] << (16 - 8 * i);
		for (size_t i = 0; i < 4; i++)
			*next++ = (char)(i <= count ? base64_digits[group >> (18 - 6 * i) & 63] :
						      '=');
	}
	buf_commit(out, size);
}

bool base64_decode(struct buf *out, const char *text, size_t len)
{
	char *start = buf_reserve(out, len), *next = start;
	unsigned int group = 0, bits = 0;
	bool padded = false, valid = true;

	for (size_t at = 0; valid && at < len; at++) {
		const char *digit = memchr(base64_digits, text[at], 64);

		if (!digit) {
			padded |= text[at] == '=';
			valid = text[at] == '=' || text[at] == '\n';
			continue;
		}
		valid = !padded;
		group = (group << 6 | (unsigned int)(digit - base64_digits)) & 0xffff;
		bits += 6;
		if (bits >= 8) {
			bits -= 8;
			*next++ = (char)(group >> bits);
		}
	}
	buf_commit(out, (size_t)(next - start));
	return valid && bits < 6;
}

char *text_random_hex(size_t bytes)
{
	unsigned char random[64];
	struct buf out = { 0 };

	if (bytes > sizeof(random) ||
	    TEMP_FAILURE_RETRY(getrandom(random, bytes, 0)) != (ssize_t)bytes)
		abort();
	for (size_t i = 0; i < bytes; i++)
		buf_addf(&out, "%02x", random[i]);
	return buf_take(&out);
}
