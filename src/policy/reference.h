/* The table of keys as text for people. */
#pragma once

#include "base/buf.h"

/* The keys as a Markdown table. */
void reference_markdown(struct buf *out);
