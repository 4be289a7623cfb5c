/* Paths that are meant to close something, and that would close nothing as they are written. */
#pragma once

#include "base/buf.h"
#include "policy/merge.h"

/* Refuses @text, which expands to @path, if it is a pattern and not the name of a real file. */
int mistyped_refuse_pattern(const struct merge *merge, const char *text, const char *path,
			    struct err *err);
/* Appends a warning for each hide, protect or ro rule that is absent and looks like a slip. */
void mistyped_report(struct buf *out, const struct policy *policy);
