/* A batch script's #SBATCH, #PBS and #BSUB lines, for the oldest and the newest release. */
#include "tests/unit/grammar-fixture.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_buf struct buf script = { 0 };

	buf_add(&script, data, size);
	require_approved(releases[0], CLIENT_SBATCH, NULL, &script, NULL);
	require_approved(releases[ARRAY_LEN(releases) - 1], CLIENT_SBATCH, NULL, &script, NULL);
	return 0;
}
