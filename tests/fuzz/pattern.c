/* File name patterns: pattern_uses() must know exactly when a task's number changes the name. */
#include <stdint.h>

#include "base/mem.h"
#include "base/strv.h"
#include "base/text.h"
#include "job/pattern.h"

static char *name_for_task(const char *pattern, int task, bool batch)
{
	auto_strv struct strv env = { 0 };

	strv_split(&env, "SLURM_JOB_ID=42 SLURM_JOB_USER=alice SLURM_JOB_NAME=%t", " ");
	env_setf(&env, "SLURM_PROCID", "%d", task);
	return pattern_file_name(pattern, env.v, batch, 2205);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_free char *pattern = xstrndup((const char *)data, size);
	auto_free char *first = name_for_task(pattern, 1, size % 2);
	auto_free char *second = name_for_task(pattern, 2, size % 2);

	if (pattern_uses(pattern, "t") == streq(first, second))
		abort();
	return 0;
}
