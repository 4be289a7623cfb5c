#include "base/path.h"

#include <string.h>

#include "base/mem.h"
#include "base/strv.h"

bool path_within(const char *path, const char *dir)
{
	size_t length = strlen(dir);

	if (length == 1 && dir[0] == '/')
		return path[0] == '/';
	return strncmp(path, dir, length) == 0 && (path[length] == '\0' || path[length] == '/');
}

char *path_join(const char *dir, const char *name)
{
	size_t length = strlen(dir);

	if (name[0] == '/')
		return xasprintf("%s", name);
	return xasprintf("%s%s%s", dir, length && dir[length - 1] == '/' ? "" : "/", name);
}

char *path_clean(const char *path)
{
	auto_strv struct strv names = { 0 };
	auto_strv struct strv kept = { 0 };
	auto_free char *joined = NULL;

	if (path[0] == '/' && path[strlen(path) - 1] != '/' && !strstr(path, "/.") &&
	    !strstr(path, "//"))
		return xstrdup(path);
	strv_split(&names, path, "/");
	strv_each(name, &names) {
		if (strcmp(*name, "..") == 0) {
			if (kept.n)
				strv_remove(&kept, kept.n - 1);
		} else if (strcmp(*name, ".") != 0) {
			strv_push(&kept, *name);
		}
	}
	joined = strv_join(&kept, "/");
	return xasprintf("/%s", joined);
}

char *path_parent(const char *path)
{
	const char *slash = strrchr(path, '/');

	if (!slash)
		return xasprintf(".");
	return xstrndup(path, slash == path ? 1 : (size_t)(slash - path));
}

const char *path_base(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}
