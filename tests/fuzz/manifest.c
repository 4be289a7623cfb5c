/* A checkpoint's stored list of files. No path in one that is accepted may leave the project. */
#include "run/checkpoint/manifest.h"

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"

static void check_entry(const struct manifest *manifest, uint32_t index)
{
	auto_free char *path = entry_path(manifest, index);
	auto_free char *full = xasprintf("/project/%s", path), *clean = path_clean(full);

	if (!streq(clean, full) || manifest_find_path(manifest, path) != index)
		abort();
	if (S_ISLNK(manifest->v[index].mode) &&
	    strlen(entry_target(manifest, index)) >= manifest->names.len)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_fd int fd = fd_from_memory("manifest", data, size);
	auto_manifest struct manifest manifest = { 0 };
	auto_free uint32_t *twins = NULL;
	struct err err;

	if (manifest_read(&manifest, fd, false, &err) < 0)
		return 0;
	twins = manifest_pair(&manifest, &manifest);
	for (uint32_t i = 1; i < manifest.n; i++) {
		check_entry(&manifest, i);
		if (twins[i] != i)
			abort();
	}
	manifest_list_blobs(&manifest);
	(void)manifest_checksum(&manifest);
	return 0;
}
