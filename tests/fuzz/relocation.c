/* The input is an environment, as a job brings it: with any list of moved paths. */
#include <stdint.h>
#include <stdlib.h>

#include "jail/relocation.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *const jail[] = { RELOCATION_VARIABLE "=/tmp\n/tmp/stage/1\n", NULL };
	auto_strv struct strv env = { 0 };

	strv_split_nul(&env, (const char *)data, size);
	relocation_carry_env(&env, jail);
	if (!strv_has(&env, jail[0]))
		abort();
	return 0;
}
