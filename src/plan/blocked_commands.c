#include "plan/blocked_commands.h"

#include <fnmatch.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/strv.h"
#include "base/text.h"

#define BLANKS " \t"

char *block_name(const char *pattern, bool *whole)
{
	auto_strv struct strv words = { 0 };

	strv_split(&words, pattern, BLANKS);
	*whole = words.n < 2 || (words.n == 2 && streq(words.v[1], "*"));
	return xstrdup(words.n ? path_base(words.v[0]) : "");
}

bool block_matches(const char *pattern, char *const *argv)
{
	auto_strv struct strv words = { 0 };
	auto_buf struct buf line = { 0 };
	auto_free char *glob = NULL;
	auto_free char *longer = NULL;

	strv_split(&words, pattern, BLANKS);
	if (!words.n || fnmatch(path_base(words.v[0]), path_base(argv[0]), 0) != 0)
		return false;
	strv_remove(&words, 0);
	/* "delete *" means "delete" alone as well. */
	if (words.n && streq(words.v[words.n - 1], "*"))
		strv_remove(&words, words.n - 1);
	if (!words.n)
		return true;
	for (size_t i = 1; argv[i]; i++)
		buf_addf(&line, "%s%s", i > 1 ? " " : "", argv[i]);
	glob = strv_join(&words, " ");
	longer = xasprintf("%s *", glob);
	return fnmatch(glob, buf_str(&line), 0) == 0 || fnmatch(longer, buf_str(&line), 0) == 0;
}
