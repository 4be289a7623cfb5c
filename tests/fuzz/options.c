/*
 * Command lines and variables of sbatch, srun and salloc. The first two bytes choose the client and
 * the release. Then come NUL-terminated strings: variables start with "S", the rest are arguments.
 */
#include "tests/unit/grammar-fixture.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_strv struct strv strings = { 0 };
	auto_strv struct strv args = { 0 };
	auto_strv struct strv env = { 0 };

	if (size < 2)
		return 0;
	strv_split_nul(&strings, (const char *)data + 2, size - 2);
	strv_each(text, &strings)
		strv_push(**text == 'S' ? &env : &args, *text);
	require_approved(releases[data[1] % ARRAY_LEN(releases)], 1U << (data[0] % CLIENT_COUNT),
			 strv_array(&args), NULL, strv_array(&env));
	return 0;
}
