/* What a jail can write in a repository: git's index, a pointer, and jj's list of workspaces. */
#include <stdint.h>

#include "base/buf.h"
#include "base/mem.h"
#include "plan/gitindex.h"
#include "plan/store.h"

#define LINKS_MAX 4

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const names[] = { "file", ".vscode", NULL };
	auto_gitindex_query struct gitindex_query query = { .links_max = LINKS_MAX,
							    .names = names };
	auto_strv struct strv paths = { 0 };
	auto_buf struct buf text = { 0 };
	auto_free char *pointer = NULL;

	gitindex_read((const char *)data, size, 20, &query);
	gitindex_read((const char *)data, size, 32, &query);
	if (query.links.n > LINKS_MAX || query.tracked.n > 2)
		abort();
	store_jj_workspaces((const char *)data, size, &paths);
	buf_add(&text, data, size);
	pointer = store_parse_pointer(buf_str(&text), "gitdir: ", "/project");
	if (pointer && pointer[0] != '/')
		abort();
	return 0;
}
