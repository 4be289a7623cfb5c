#include "policy/accents.h"

#include "base/mem.h"
#include "base/text.h"

#define WIDTH 2 /* of each mark and each composed letter below, in UTF-8 */

static const struct accent {
	const char *mark, *letters, *composed;
} accents[] = {
	{ "\xcc\x80", "AEIOUaeiou", "ÀÈÌÒÙàèìòù" },
	{ "\xcc\x81", "AEIOUYaeiouyCcLlNnRrSsZz", "ÁÉÍÓÚÝáéíóúýĆćĹĺŃńŔŕŚśŹź" },
	{ "\xcc\x82", "AEIOUaeiouCcGgHhJjSsWwYy", "ÂÊÎÔÛâêîôûĈĉĜĝĤĥĴĵŜŝŴŵŶŷ" },
	{ "\xcc\x83", "ANOanoIiUu", "ÃÑÕãñõĨĩŨũ" },
	{ "\xcc\x84", "AaEeIiOoUu", "ĀāĒēĪīŌōŪū" },
	{ "\xcc\x86", "AaEeGgIiOoUu", "ĂăĔĕĞğĬĭŎŏŬŭ" },
	{ "\xcc\x87", "CcEeGgIZz", "ĊċĖėĠġİŻż" },
	{ "\xcc\x88", "AEIOUaeiouyY", "ÄËÏÖÜäëïöüÿŸ" },
	{ "\xcc\x8a", "AaUu", "ÅåŮů" },
	{ "\xcc\x8b", "OoUu", "ŐőŰű" },
	{ "\xcc\x8c", "CcDdEeLlNnRrSsTtZz", "ČčĎďĚěĽľŇňŘřŠšŤťŽž" },
	{ "\xcc\xa7", "CcGgKkLlNnRrSsTt", "ÇçĢģĶķĻļŅņŖŗŞşŢţ" },
	{ "\xcc\xa8", "AaEeIiUu", "ĄąĘęĮįŲų" },
};

/* Appends the other form of the letter at @text, and returns its length; 0 if there is none. */
static size_t convert(struct buf *out, const char *text, bool compose)
{
	for (const struct accent *row = accents; row < accents + ARRAY_LEN(accents); row++) {
		for (size_t i = 0; row->letters[i]; i++) {
			const char *composed = row->composed + WIDTH * i;

			if (compose && *text == row->letters[i] &&
			    starts_with(text + 1, row->mark)) {
				buf_add(out, composed, WIDTH);
				return 1 + WIDTH;
			}
			if (!compose && strncmp(text, composed, WIDTH) == 0) {
				buf_addf(out, "%c%s", row->letters[i], row->mark);
				return WIDTH;
			}
		}
	}
	return 0;
}

static char *respell(const char *text, bool compose)
{
	struct buf out = { 0 };

	while (*text) {
		size_t length = text[1] & 0x80 ? convert(&out, text, compose) : 0;

		if (!length)
			buf_add(&out, text, length = 1);
		text += length;
	}
	return buf_take(&out);
}

void accents_spellings(struct strv *list, const char *text)
{
	auto_free char *composed = respell(text, true), *decomposed = respell(text, false);

	strv_push(list, text);
	if (!streq(composed, text))
		strv_push(list, composed);
	if (!streq(decomposed, text))
		strv_push(list, decomposed);
}
