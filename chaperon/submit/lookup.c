#include "chaperon/submit/lookup.h"

#include <errno.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"

#define NODE_FILE_MAX (1U << 20)
#define NODE_LIST_MAX (100U << 10) /* it must fit in one argument */
#define PATH_ENTRIES_MAX 1024

char *lookup_program(struct request *request, const char *name, const char *cwd, bool cwd_first,
		     int access_mode)
{
	auto_strv struct strv dirs = { 0 };
	bool searched = name[0] != '/' && name[0] != '.';

	if (cwd_first || !searched)
		strv_push(&dirs, cwd);
	strv_split(&dirs, searched ? env_get(request->env.v, "PATH") : NULL, ":");
	if (searched && !cwd_first)
		strv_push(&dirs, cwd);
	for (size_t i = 0; i < dirs.n && i < PATH_ENTRIES_MAX; i++) {
		auto_free char *dir = path_join(cwd, dirs.v[i]);
		auto_free char *path = path_join(dir, name);

		if (request_access(request, path, access_mode) == 0)
			return take_ptr(&path);
	}
	return NULL;
}

/* "name*3" stands for the name three times. */
static void add_node(struct buf *list, char *node)
{
	char *star = strchr(node, '*');
	unsigned long long count = 1;

	if (star && text_to_uint(star + 1, NODE_LIST_MAX, &count))
		*star = '\0';
	for (; count && list->len <= NODE_LIST_MAX; count--)
		buf_addf(list, "%s%s", list->len ? "," : "", node);
}

char *lookup_nodes(struct request *request, const char *path, struct err *err)
{
	auto_strv struct strv lines = { 0 };
	auto_buf struct buf text = { 0 };
	auto_buf struct buf list = { 0 };

	if (request_read_file(request, path, &text, NODE_FILE_MAX, err) < 0) {
		if (err->errnum && err->errnum != EFBIG)
			err_verbatim(
				err, 1,
				"%s: error: slurm_allocate_resources error opening file %s, %s",
				request->client, path, strerror(err->errnum));
		else
			err_remedy(err, "name a file of at most 1 MiB that lists nodes");
		return NULL;
	}
	strv_split(&lines, buf_str(&text), "\n");
	strv_each(line, &lines) {
		auto_strv struct strv nodes = { 0 };

		(*line)[strcspn(*line, "#")] = '\0';
		strv_split(&nodes, *line, ", \t\r");
		strv_each(node, &nodes)
			add_node(&list, *node);
	}
	if (list.len && list.len <= NODE_LIST_MAX)
		return buf_take(&list);
	err_set(err, "%s lists %s nodes", path, list.len ? "too many" : "no");
	err_remedy(err, "put one name, or a range such as node[1-64], on each line");
	return NULL;
}

static bool outlives_jobs(const struct policy *policy, const char *real)
{
	return policy_jail_writes(policy, real) ||
	       (path_within(real, "/dev") && !path_within(real, "/dev/shm")) ||
	       (policy->fs.home == HOME_PRIVATE && path_within(real, policy->real_home));
}

int lookup_check_log(struct request *request, const char *cwd, const char *pattern, bool must_last,
		     struct err *err)
{
	auto_free char *path = path_join(cwd, pattern);
	auto_free char *real = NULL;

	if (starts_with(path, "/dev/") && !starts_with(path, "/dev/shm/"))
		return 0;
	real = request_resolve(request, path);
	if (real && (!must_last || outlives_jobs(request->policy, real)))
		return 0;
	err_set(err, "the log %s is refused: it is outside the paths that the job can write", path);
	return err_remedy(err, "put it in %s, or start sjail with --rw for its directory",
			  request->policy->project);
}
