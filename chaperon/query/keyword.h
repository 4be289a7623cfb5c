/* scontrol and sacctmgr take any case and any long enough prefix of a keyword, in a fixed order. */
#pragma once

#include <stdbool.h>
#include <string.h>
#include <strings.h>

/* Do the @len bytes at @word stand for @keyword, of which @least letters are needed? */
static inline bool keyword_matches(const char *word, size_t len, const char *keyword, size_t least)
{
	return len >= least && len <= strlen(keyword) && strncasecmp(word, keyword, len) == 0;
}

/* The first row of @table whose .name and .least match, or NULL. */
#define KEYWORD_FIND(table, word, len)                                                     \
	({                                                                                 \
		__typeof__(&(table)[0]) row_ = (table);                                    \
		while (row_->name && !keyword_matches(word, len, row_->name, row_->least)) \
			row_++;                                                            \
		row_->name ? row_ : NULL;                                                  \
	})
