/* Words for a site's wrapper: each must come back as it was, and mean nothing to a shell. */
#include <stdint.h>

#include "base/mem.h"
#include "base/text.h"
#include "chaperon/wrapper/inert.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_free char *text = xstrndup((const char *)data, size);
	auto_free char *word = inert_encode(text);

	if (!word[0] || text_has_control(word) || strpbrk(word, " !\"#$&'()*;<>?[\\]^`{|}~"))
		abort();
	inert_decode(word);
	if (!streq(word, text))
		abort();
	return 0;
}
