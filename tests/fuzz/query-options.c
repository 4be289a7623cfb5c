/*
 * Command lines and variables of the query clients. The first byte chooses the client, and then
 * come words, each ended by a NUL or a newline. The fixture checks what reaches the real client.
 */
#include "tests/unit/query-fixture.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_strv struct strv strings = { 0 };
	auto_strv struct strv words = { 0 };
	struct err err = { 0 };

	if (size < 1)
		return 0;
	strv_split_nul(&strings, (const char *)data + 1, size - 1);
	strv_each(text, &strings)
		if (strings.n == 1)
			strv_split(&words, *text, "\n");
		else
			strv_push(&words, *text);
	fixture_serve(&fixture_clients[data[0] % ARRAY_LEN(fixture_clients)], strv_array(&words),
		      &err);
	return 0;
}
