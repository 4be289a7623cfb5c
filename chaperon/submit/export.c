#include "chaperon/submit/export.h"

#include <limits.h>
#include <strings.h>

#include "base/mem.h"
#include "base/text.h"

#define EXPORT_FILE_MAX (4U << 20)
#define FIRST_RELEASE_WITH_NIL 2302

/* Splits at commas outside quotes. Quotes around a whole item are dropped, and others stay. */
static void split_items(struct strv *items, const char *list)
{
	while (*list) {
		size_t length = 0;
		char quote = 0;

		for (; list[length] && (quote || list[length] != ','); length++)
			if (quote ? list[length] == quote : !!strchr("'\"", list[length]))
				quote = (char)(quote ? 0 : list[length]);
		if (length > 1 && strchr("'\"", list[0]) && list[length - 1] == list[0])
			strv_take(items, xstrndup(list + 1, length - 2));
		else if (length)
			strv_take(items, xstrndup(list, length));
		list += length + (list[length] ? 1 : 0);
	}
}

static void copy_starting(struct strv *env, const struct strv *from, const char *prefix)
{
	bool fresh = env->n == 0;

	strv_each(entry, from) {
		if (!starts_with(*entry, prefix) || !strchr(*entry, '='))
			continue;
		if (fresh)
			strv_push(env, *entry);
		else
			env_put(env, *entry);
	}
}

static void copy_item(struct strv *env, const struct strv *from, const char *item)
{
	const char *value = env_get(from->v, item);

	if (strchr(item, '='))
		env_put(env, item);
	else if (value)
		env_set(env, item, value);
}

static int read_export_file(struct request *request, const char *name, struct strv *env,
			    struct err *err)
{
	static const char *const dropped[] = { "DISPLAY=*", "ENVIRONMENT=*", "HOSTNAME=*", NULL };
	auto_free char *descriptor = xasprintf("/proc/self/fd/%s", name);
	auto_strv struct strv entries = { 0 };
	auto_buf struct buf text = { 0 };
	unsigned long long fd;

	if ((!text_to_uint(name, INT_MAX, &fd) || fd < 3 ||
	     request_read_file(request, descriptor, &text, EXPORT_FILE_MAX, err) < 0) &&
	    request_read_file(request, name, &text, EXPORT_FILE_MAX, err) < 0)
		return err_verbatim(err, 1,
				    "sbatch: error: Could not open user environment file %s", name);
	strv_split_nul(&entries, text.data, text.len);
	for (size_t i = 0; i < entries.n && entries.v[i][0]; i++)
		if (!text_matches(entries.v[i], dropped))
			env_put(env, entries.v[i]);
	return 0;
}

static int export_for_batch(struct job *job, const char *list, struct strv *env, struct err *err)
{
	const char *file = submission_value(&job->options, 0, "export-file");
	const struct strv none = { 0 }, *own = file ? &none : &job->request->env;
	auto_strv struct strv items = { 0 };
	bool nil = job->options.release >= FIRST_RELEASE_WITH_NIL && strcasecmp(list, "NIL") == 0;

	job->ticket.login_env = submission_find(&job->options, 0, "get-user-env");
	if (file && read_export_file(job->request, file, env, err) < 0)
		return -1;
	if (strcasecmp(list, "ALL") == 0) {
		copy_starting(env, own, "");
		return 0;
	}
	if (nil || strcasecmp(list, "NONE") == 0) {
		strv_free(env);
		copy_starting(env, own, "SLURM");
	} else {
		split_items(&items, list);
		strv_each(item, &items) {
			if (strcasecmp(*item, "ALL") == 0)
				copy_starting(env, own, "");
			else
				copy_item(env, own, *item);
		}
		copy_starting(env, own, "SLURM_");
	}
	job->ticket.login_env |= !nil;
	/* By this the job's steps inherit the choice. */
	if (!file && !env_get(env->v, "SLURM_EXPORT_ENV"))
		env_set(env, "SLURM_EXPORT_ENV", list);
	return 0;
}

/* With ALL in the list, srun's own value wins over the list's. */
static void export_for_step(const struct strv *own, const char *list, struct strv *env)
{
	auto_strv struct strv items = { 0 };
	bool all = false;

	split_items(&items, list);
	for (size_t i = 0; i < items.n && strcasecmp(items.v[i], "NONE") != 0; i++) {
		all |= strcasecmp(items.v[i], "ALL") == 0;
		copy_item(env, own, items.v[i]);
	}
	copy_starting(env, own, all ? "" : "SLURM");
}

int export_env(struct job *job, size_t index, struct strv *env, struct err *err)
{
	const char *list = submission_value(&job->options, index, "export");

	if (job->options.client == CLIENT_SRUN) {
		export_for_step(&job->request->env, list ? list : "ALL", env);
		return 0;
	}
	/* Only the first component of a batch job runs the script. */
	return index ? 0 : export_for_batch(job, list ? list : "ALL", env, err);
}
