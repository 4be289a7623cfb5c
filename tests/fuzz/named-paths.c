/* A job script or a shell's start-up file. Each path in it is absolute, clean and plain text. */
#include "plan/named_paths.h"

#include <stdint.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_strv struct strv paths = { 0 };
	auto_buf struct buf text = { 0 };

	buf_add(&text, data, size);
	named_paths_in_settings(".bashrc", buf_str(&text), "/home/alice", &paths);
	named_paths_scan(buf_str(&text), "/home/alice", &paths);
	strv_each(path, &paths) {
		auto_free char *clean = path_clean(*path);

		if ((*path)[0] != '/' || !streq(clean, *path) || strpbrk(*path, "\033\r\n $`"))
			abort();
	}
	return 0;
}
