/* Overwrites secrets with asterisks, in a text or in a stream that arrives in pieces. */
#pragma once

#include "base/buf.h"
#include "base/strv.h"

struct scrubber {
	struct strv secrets;
	struct buf held; /* the end of the stream so far, which may be the start of a secret */
};

void scrubber_free(struct scrubber *scrubber);
#define auto_scrubber __attribute__((cleanup(scrubber_free)))

/* NULL and "" add nothing. */
void scrub_add(struct scrubber *scrubber, const char *secret);
void scrub_text(const struct scrubber *scrubber, struct buf *text);
/* Turns the next @piece into what may be sent now. With @last, nothing is held back. */
void scrub_piece(struct scrubber *scrubber, struct buf *piece, bool last);
