/* What a PMIx client sends. The verdict and the bytes must not depend on how the stream is cut. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "fence/pmix_screen.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int screen_in_pieces(struct buf *stream, size_t step)
{
	atomic_int agreed = 0;
	struct pmix_screen screen = { .server_encoding = &agreed };
	struct err err = { 0 };
	int result = 0;

	for (size_t at = 0; result == 0 && at < stream->len; at += step)
		result = pmix_screen(&screen, (unsigned char *)stream->data + at,
				     stream->len - at < step ? stream->len - at : step, &err);
	pmix_screen_free(&screen);
	return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_buf struct buf whole = { 0 };
	auto_buf struct buf pieces = { 0 };

	buf_add(&whole, data, size);
	buf_add(&pieces, data, size);
	if (screen_in_pieces(&whole, size) != screen_in_pieces(&pieces, 1) ||
	    memcmp(buf_str(&whole), buf_str(&pieces), size) != 0)
		abort();
	return 0;
}
