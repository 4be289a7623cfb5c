#include "proxy/network/scrub.h"

#include <ctype.h>
#include <string.h>

/*
 * What is held back depends on no more of a secret than this. If it depended on all of it, a client
 * that can have text echoed could guess the secret byte by byte, by watching what is delayed.
 */
#define TELLTALE_BYTES 2

void scrubber_free(struct scrubber *scrubber)
{
	strv_free(&scrubber->secrets);
	buf_free(&scrubber->held);
}

void scrub_add(struct scrubber *scrubber, const char *secret)
{
	if (secret && secret[0] && !strv_has(&scrubber->secrets, secret))
		strv_push(&scrubber->secrets, secret);
}

void scrub_text(const struct scrubber *scrubber, struct buf *text)
{
	if (text->len == 0)
		return;
	strv_each(secret, &scrubber->secrets) {
		char *at = text->data, *end = text->data + text->len;
		size_t len = strlen(*secret);

		while ((at = memmem(at, (size_t)(end - at), *secret, len))) {
			memset(at, '*', len);
			at += len;
		}
	}
}

/* How many of the last bytes of @text may be the start of @secret, which is one line. */
static size_t doubtful_tail(const struct buf *text, const char *secret)
{
	size_t longest = strlen(secret) - 1, found = 0;

	for (size_t len = 1; len <= longest && len <= text->len; len++) {
		const char *start = text->data + text->len - len;

		if (iscntrl((unsigned char)*start))
			break;
		if (memcmp(start, secret, len < TELLTALE_BYTES ? len : TELLTALE_BYTES) == 0)
			found = len;
	}
	return found;
}

void scrub_piece(struct scrubber *scrubber, struct buf *piece, bool last)
{
	size_t hold = 0;

	if (scrubber->held.len > 0) {
		buf_add(&scrubber->held, piece->data, piece->len);
		buf_free(piece);
		*piece = scrubber->held;
		scrubber->held = (struct buf){ 0 };
	}
	scrub_text(scrubber, piece);
	strv_each(secret, &scrubber->secrets) {
		size_t tail = last ? 0 : doubtful_tail(piece, *secret);

		hold = tail > hold ? tail : hold;
	}
	if (hold == 0)
		return;
	piece->len -= hold;
	buf_add(&scrubber->held, piece->data + piece->len, hold);
	piece->data[piece->len] = '\0';
}
