/* A git config. Its filtered copy must read back as itself, so that no value becomes a setting. */
#include "plan/gitconfig.h"

#include <stdint.h>

#include "base/mem.h"
#include "base/text.h"

static void filter(struct buf *out, const char *text)
{
	auto_gitconfig struct gitconfig config = { 0 };

	gitconfig_parse(&config, text);
	gitconfig_write_safe(out, &config);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_buf struct buf text = { 0 }, once = { 0 }, twice = { 0 };

	buf_add(&text, data, size);
	filter(&once, buf_str(&text));
	filter(&twice, buf_str(&once));
	if (!streq(buf_str(&once), buf_str(&twice)))
		abort();
	return 0;
}
