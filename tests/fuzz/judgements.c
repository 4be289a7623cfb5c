/* Words, each ended by a NUL: as variables, and as a rule of commands.block with a command. */
#include <stdint.h>
#include <string.h>

#include "base/mem.h"
#include "base/strv.h"
#include "plan/blocked_commands.h"
#include "plan/secrets.h"

/* A longer pattern only makes fnmatch(3) slow. */
#define PATTERN_MAX 16

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_strv struct strv words = { 0 };
	auto_free char *pattern = NULL;
	bool whole;

	strv_split_nul(&words, (const char *)data, size);
	strv_each(word, &words) {
		(void)secret_name(*word);
		(void)secret_value(*word);
	}
	if (words.n < 2)
		return 0;
	pattern = xstrndup(words.v[0], strnlen(words.v[0], PATTERN_MAX));
	free(block_name(pattern, &whole));
	(void)block_matches(pattern, words.v + 1);
	return 0;
}
