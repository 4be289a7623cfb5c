/* The table of keys as text for people. */
#pragma once

#include "base/buf.h"

/* A config file that sets nothing, with each key in a comment. */
void reference_example(struct buf *out);
/* The keys as a Markdown table, and as man(7) paragraphs. */
void reference_markdown(struct buf *out);
void reference_man(struct buf *out);
