/* A --multi-prog file: one that passes the check has a command for its first and last rank. */
#include <stdint.h>
#include <string.h>

#include "base/mem.h"
#include "job/multiprog.h"

static bool has_command(const char *config, long rank)
{
	auto_strv struct strv argv = { 0 };

	return multiprog_command(config, rank, &argv) && argv.n;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_free char *config = xstrndup((const char *)data, size);
	long tasks = (long)(size % 4);
	struct err err;
	bool valid = multiprog_check(config, "conf", &tasks, &err) == 0;
	bool served = has_command(config, 0) && has_command(config, tasks - 1);

	/* As in Slurm, an open quote is found only on the node. */
	if (valid && !served && !strchr(config, '\''))
		abort();
	return 0;
}
