/*
 * Runs outside the jail. A project's rules may be the jail's own text, so they are looked up only
 * within the project, through no link, and are escaped when shown.
 */
#include "policy/mistyped.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"

#define ENTRIES_MAX 4096 /* read in all, in search of similar names */
#define WARNINGS_MAX 20

/* What follows the project in the clean @path, or NULL if it lies elsewhere. */
static const char *in_project(const struct policy *policy, const char *path)
{
	if (policy->project && path_within(path, policy->project))
		return strchrnul(path + strlen(policy->project), '/');
	if (policy->real_project && path_within(path, policy->real_project))
		return strchrnul(path + strlen(policy->real_project), '/');
	return NULL;
}

static int open_in_project(const struct policy *policy, const char *path, int flags)
{
	const char *tail = in_project(policy, path);
	auto_free char *real = NULL;

	if (!tail)
		return -1;
	real = xasprintf("%s%s", policy->real_project ?: policy->project, tail);
	return file_open_nolinks(AT_FDCWD, real, flags, 0);
}

static bool exists(const struct merge *merge, const char *path)
{
	auto_free char *clean = path_clean(path);
	auto_fd int fd = -1;
	struct stat st;

	if (merge->layer != LAYER_PROJECT)
		return lstat(path, &st) == 0;
	fd = open_in_project(merge->context, clean, O_PATH);
	return fd >= 0;
}

int mistyped_refuse_pattern(const struct merge *merge, const char *text, const char *path,
			    struct err *err)
{
	/* Another project's section is judged when sjail starts there, among its files. */
	bool elsewhere = merge->check_only && merge->section && merge->layer != LAYER_ENFORCE;

	if (!strpbrk(text, "*?") || elsewhere || exists(merge, path))
		return 0;
	err_set(err, "\"%.300s\" is a pattern, and this list takes only paths", text);
	return err_remedy(err, "name each file, or a directory that holds them, as in "
			       "[\"key.pem\", \"secret\"]");
}

static const char *slip_in(const char *path)
{
	if (ends_with(path, " ") || strstr(path, " /") || strstr(path, "/ "))
		return "a name in it starts or ends with a space";
	if (strpbrk(path, "*?[{") || strstr(path, "/!"))
		return "patterns are not expanded";
	if (strpbrk(path, ",;") || strstr(path, ":/") || strstr(path, " ."))
		return "it looks like several paths in one string";
	if (strpbrk(path, "\\\"'"))
		return "quotes and backslashes count as part of the name";
	return NULL;
}

static bool is_plural_of(const char *plural, const char *name)
{
	size_t len = strlen(name);

	return strncasecmp(plural, name, len) == 0 && streq(plural + len, "s");
}

/* The same but for case, a final s, or two letters that changed places. */
static bool is_similar(const char *a, const char *b)
{
	if (strcasecmp(a, b) == 0 || is_plural_of(a, b) || is_plural_of(b, a))
		return !streq(a, b);
	while (*a && *a == *b)
		a++, b++;
	return a[0] && b[0] && a[0] == b[1] && a[1] == b[0] && streq(a + 2, b + 2);
}

/* A name beside the absent @path that may have been meant, or NULL. Spends *@budget. */
static char *find_similar(const struct policy *policy, const char *path, int *budget)
{
	auto_free char *parent = path_parent(path);
	auto_fd int fd = *budget > 0 ? open_in_project(policy, parent, O_RDONLY | O_DIRECTORY) : -1;
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;
	char *found = NULL;

	if (!dir)
		return NULL;
	(void)take_fd(&fd);
	while (!found && --*budget > 0 && (entry = readdir(dir)))
		if (is_similar(entry->d_name, path_base(path)))
			found = xstrdup(entry->d_name);
	closedir(dir);
	return found;
}

static bool has_sibling_rule(const struct rules *list, const char *path, const char *name)
{
	auto_free char *parent = path_parent(path);
	auto_free char *sibling = path_join(parent, name);

	rules_each(rule, list)
		if (streq(rule->value, sibling))
			return true;
	return false;
}

static void report_list(struct buf *out, const struct policy *policy, const char *key,
			const struct rules *list)
{
	int budget = ENTRIES_MAX, shown = 0;

	rules_each(rule, list) {
		auto_free char *similar = NULL;
		auto_free char *line = NULL;
		const char *slip, *tail = in_project(policy, rule->value);

		if (rule->real || rule->layer < LAYER_SITE)
			continue;
		slip = slip_in(tail ? tail : rule->value);
		similar = slip ? NULL : find_similar(policy, rule->value, &budget);
		if (!slip && (!similar || has_sibling_rule(list, rule->value, similar)))
			continue;
		if (shown++ == WARNINGS_MAX) {
			buf_addf(out, "sjail: warning: %s has more such entries\n", key);
			return;
		}
		line = xasprintf("%s: %s: \"%s\" does not exist, so it has no effect: %s%s",
				 rule->origin, key, rule->value, slip ?: "beside it is ",
				 similar ?: "");
		buf_add_str(out, "sjail: warning: ");
		text_escape(out, line);
		buf_add_str(
			out,
			"\n  fix: write each path exactly, in a string of its own, or remove it\n");
	}
}

void mistyped_report(struct buf *out, const struct policy *policy)
{
	report_list(out, policy, "filesystem.hide", &policy->fs.hide);
	report_list(out, policy, "filesystem.protect", &policy->fs.protect);
	report_list(out, policy, "filesystem.ro", &policy->fs.ro);
}
