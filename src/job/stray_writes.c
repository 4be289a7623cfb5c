/*
 * Runs outside the jail, and lists its private home, which is hostile: no link is followed, no file
 * is opened, the search is bounded, and names are escaped.
 */
#include "job/stray_writes.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/path_trust.h"

#define TOLD_MARK "home-told-v1" /* empty; what changed before it did has been named */
#define NAMED_MAX 5
#define ENTRIES_MAX 1024
#define ENTRIES_PER_DIRECTORY_MAX 128

struct search {
	const struct policy *policy;
	int top;    /* the directory that @home is relative to */
	char *home; /* the jail's, or NULL */
	char *mark; /* while @since is still to be read from it */
	struct timespec since;
	struct strv queue, found; /* relative to the home, with a leading slash */
	size_t entries;
	bool for_job;
};

static bool is_new(struct search *search, const struct stat *st)
{
	struct stat mark;

	if (search->mark && stat(search->mark, &mark) == 0)
		search->since = mark.st_mtim;
	free(take_ptr(&search->mark));
	return st->st_ctim.tv_sec != search->since.tv_sec ?
		       st->st_ctim.tv_sec > search->since.tv_sec :
		       st->st_ctim.tv_nsec > search->since.tv_nsec;
}

/* Programs keep their own files under dots and in ~/R; sjail makes copies and mount points. */
static bool is_expected(const struct policy *policy, const char *relative)
{
	const struct rules *lists[] = { &policy->fs.ro, &policy->fs.rw, &policy->fs.copy,
					&policy->env.path };
	auto_free char *path = xasprintf("%s%s", policy->real_home, relative);

	if (relative[1] == '.' || streq(relative, "/R") || streq(path, policy->real_project))
		return true;
	for (size_t i = 0; i < ARRAY_LEN(lists); i++)
		rules_each(rule, lists[i])
			if (rule->real && rule_holds(rule, path))
				return true;
	return false;
}

/* An earlier jail's mount leaves an empty file. A job's log must not tell what the real home has.
 */
static bool may_be_mount_point(const struct search *search, const char *relative,
			       const struct stat *st)
{
	auto_free char *real = xasprintf("%s%s", search->policy->real_home, relative);
	struct stat outside;

	return !st->st_size && (search->for_job || lstat(real, &outside) == 0);
}

static void search_directory(struct search *search, const char *relative)
{
	auto_free char *dir = xasprintf("%s%s", search->home, relative);
	auto_fd int fd = file_open_nolinks(search->top, dir, O_RDONLY | O_DIRECTORY, 0);
	DIR *stream = fd < 0 ? NULL : fdopendir(fd);
	size_t count = 0, before = search->found.n;
	const struct dirent *entry;
	struct stat st;

	if (!stream)
		return;
	take_fd(&fd);
	while (search->found.n <= NAMED_MAX && (entry = readdir(stream))) {
		auto_free char *path = xasprintf("%s/%s", relative, entry->d_name);

		if (streq(entry->d_name, ".") || streq(entry->d_name, "..") ||
		    is_expected(search->policy, path))
			continue;
		/* Past a limit, the directory's own time tells of a new file in it. */
		if (search->entries++ >= ENTRIES_MAX || count++ == ENTRIES_PER_DIRECTORY_MAX) {
			if (search->found.n == before && fstat(dirfd(stream), &st) == 0 &&
			    is_new(search, &st))
				strv_pushf(&search->found, "%s/", relative);
			break;
		}
		if (fstatat(dirfd(stream), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		if (S_ISDIR(st.st_mode))
			strv_take(&search->queue, take_ptr(&path));
		else if (S_ISREG(st.st_mode) && is_new(search, &st) &&
			 !may_be_mount_point(search, path, &st))
			strv_take(&search->found, take_ptr(&path));
	}
	closedir(stream);
}

static struct search in_private_home(const struct policy *policy)
{
	return (struct search){ .policy = policy,
				.top = AT_FDCWD,
				.home = policy->fs.home == HOME_PRIVATE ?
						path_join(policy->project_state, "home") :
						NULL };
}

/* Returns true if it added anything. */
static bool report(struct buf *out, struct search *search, const char *who)
{
	const struct policy *policy = search->policy;
	bool any;

	if (search->home)
		strv_push(&search->queue, "");
	for (size_t i = 0;
	     i < search->queue.n && search->found.n <= NAMED_MAX && search->entries < ENTRIES_MAX;
	     i++)
		search_directory(search, search->queue.v[i]);
	any = search->found.n;
	if (any)
		buf_addf(out, "sjail: %s wrote these in the %s home, not in your real one:\n", who,
			 policy->fs.home == HOME_PRIVATE ? "private" : "temporary");
	for (size_t i = 0; i < search->found.n; i++) {
		auto_free char *path = xasprintf("%s%s", policy->home, search->found.v[i]);

		buf_add_str(out, "  ");
		text_escape(out, i < NAMED_MAX ? path : "and more");
		buf_add_char(out, '\n');
	}
	strv_free(&search->queue);
	strv_free(&search->found);
	free(search->home);
	free(search->mark);
	return any;
}

void stray_writes_report(struct buf *out, const struct policy *policy)
{
	auto_free char *mark = path_join(policy->project_state, TOLD_MARK);
	auto_free char *home = path_join(policy->project_state, "home");
	struct search search = in_private_home(policy);

	search.mark = xstrdup(mark);
	if (!report(out, &search, "this project's jails or jobs"))
		return;
	buf_add_str(out, "  outside, they are in ");
	text_escape(out, home);
	buf_add_str(out, "\n  fix: to write to a real directory, run sjail --grant-rw DIR\n");
	(void)file_replace(AT_FDCWD, mark, "", 0, 0600);
}

void stray_writes_report_job(struct buf *out, const struct policy *policy, struct timespec since)
{
	struct search search = in_private_home(policy);

	search.since = since;
	search.for_job = true;
	if (report(out, &search, "this job, or a jail beside it,"))
		buf_add_str(out, "  fix: outside, sjail --explain PATH finds a file, and "
				 "sjail --grant-rw DIR gives later jobs a real directory\n");
}

void stray_writes_say_lost(const struct policy *policy, int root)
{
	struct search search = { .policy = policy, .top = root };
	auto_buf struct buf out = { 0 };

	if (policy->fs.home == HOME_TMPFS)
		search.home = xstrdup(policy->real_home + 1);
	if (!report(&out, &search, "the jail"))
		return;
	buf_add_str(&out, "  they are lost now\n"
			  "  fix: to write to a real directory, run sjail --grant-rw DIR\n");
	(void)fd_write_all(STDERR_FILENO, out.data, out.len);
}
