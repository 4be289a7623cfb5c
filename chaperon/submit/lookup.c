#include "chaperon/submit/lookup.h"

#include <errno.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "chaperon/call/throttle.h"
#include "chaperon/slurm/libslurm.h"
#include "job/pattern.h"

#define FIRST_RELEASE_WITH_SLUID_VARIABLE 2605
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

/* A job has these of its own, and they go when it ends. */
static bool is_jobs_own(const struct policy *policy, const char *path)
{
	static const char *const places[] = { "/tmp", "/var/tmp", "/dev/shm", "/run/user" };

	for (size_t i = 0; i < ARRAY_LEN(places); i++)
		if (path_within(path, places[i]))
			return true;
	return policy->fs.home == HOME_TMPFS && path_within(path, policy->real_home);
}

/* Could a path that starts with @start lead to a tree that is writable and lasts? */
static bool may_reach_tree(const struct policy *policy, const char *start)
{
	rules_each(rule, &policy->fs.rw)
		if (starts_with(rule->value, start) ||
		    (rule->real && starts_with(rule->real, start)))
			return true;
	return starts_with(policy->project, start) || starts_with(policy->real_project, start) ||
	       (policy->fs.home == HOME_PRIVATE && starts_with(policy->home, start));
}

/* The log's path for a job whose name and numbers are all @value. */
static char *sample_path(const struct policy *policy, const char *cwd, const char *pattern,
			 const char *value)
{
	static const char *const names[] = { "SLURM_JOB_ID",	    "SLURM_JOB_NAME",
					     "SLURM_JOB_SLUID",	    "SLURM_STEP_ID",
					     "SLURM_ARRAY_TASK_ID", "SLURM_PROCID",
					     "SLURM_NODEID",	    "SLURM_RESTART_COUNT" };
	auto_strv struct strv env = { 0 };
	auto_free char *copy = xstrdup(pattern), *name = NULL;

	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		env_set(&env, names[i], value);
	env_set(&env, "SLURM_JOB_USER", policy->user);
	/* This host's name is not the node's, which is as unknown as the job's. */
	for (char *at = copy; (at = strstr(at, "%N")); at++)
		at[1] = 'x';
	name = pattern_file_name(copy, env.v, true, SLURM_RELEASE);
	return path_join(cwd, name);
}

/* Sets *@whole unless a directory's name depends on the job: the path then ends where it does. */
static char *known_part(const struct policy *policy, const char *cwd, const char *pattern,
			bool *whole)
{
	auto_free char *one = sample_path(policy, cwd, pattern, "1111111111");
	auto_free char *other = sample_path(policy, cwd, pattern, "2222222222");
	size_t same = 0;

	while (one[same] && one[same] == other[same])
		same++;
	*whole = !strchr(one + same, '/');
	return *whole ? take_ptr(&one) : xstrndup(one, same);
}

static int check_sluid(const char *pattern, struct err *err)
{
	if (SLURM_RELEASE < FIRST_RELEASE_WITH_SLUID ||
	    SLURM_RELEASE >= FIRST_RELEASE_WITH_SLUID_VARIABLE || !pattern_uses(pattern, "S"))
		return 0;
	err_set(err, "%%S in a log's name is refused: this Slurm does not tell a task its SLUID");
	return err_remedy(err, "use %%j");
}

int lookup_check_log(struct request *request, const char *cwd, const char *pattern, bool must_last,
		     struct err *err)
{
	const struct policy *policy = request->policy;
	bool whole;
	auto_free char *known = known_part(policy, cwd, pattern, &whole);
	auto_free char *path = path_join(cwd, pattern);
	auto_free char *real = NULL;
	struct err warning = { 0 };

	if (check_sluid(pattern, err) < 0)
		return -1;
	if ((starts_with(known, "/dev/") && !starts_with(known, "/dev/shm/")) ||
	    (!whole && may_reach_tree(policy, known)))
		return 0;
	real = request_resolve(request, known);
	if (real && (!must_last || outlives_jobs(policy, real)))
		return 0;
	if (!real || !is_jobs_own(policy, real)) {
		err_set(err,
			"the log %s is refused: it is outside the paths that the job can write",
			path);
		return err_remedy(err, "put it in %s, or start sjail with --rw for its directory",
				  policy->project);
	}
	if (throttle_admit_log_warning()) {
		err_set(&warning, "the log %s will go when the job ends: that directory is its own",
			path);
		err_remedy(&warning, "to keep it, put it in %s", policy->project);
		err_report(request->stdio[STDERR_FILENO], "sbatch: sjail", &warning);
	}
	return 0;
}
