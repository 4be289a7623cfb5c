#include "policy/state.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/listing.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/path_trust.h"
#include "policy/state_place.h"

#define USUAL_DIR ".local/state/sjail"
#define WRITTEN "written"
#define ELSEWHERE "elsewhere"
#define ID_NAME_MAX 24
#define RECORD_BYTES_MAX (64 << 10)

/*
 * 128-bit FNV-1a: `sjail` links no crypto library. A chosen collision gains nothing, since
 * project.json is compared before a directory is used, and a mark in written/ only takes trust
 * away.
 */
char *state_hash(const char *path)
{
	unsigned __int128 hash = (unsigned __int128)0x6c62272e07bb0142 << 64 | 0x62b821756295c58d;

	for (const unsigned char *c = (const unsigned char *)path; *c; c++)
		hash = (hash ^ *c) * ((unsigned __int128)1 << 88 | 0x13b);
	return xasprintf("%016" PRIx64 "%016" PRIx64, (uint64_t)(hash >> 64), (uint64_t)hash);
}

char *state_project_id(const char *project)
{
	auto_free char *name =
		xstrndup(path_base(project), strnlen(path_base(project), ID_NAME_MAX));
	auto_free char *hash = state_hash(project);

	/* Slurm is given paths in here, and reads patterns in them. */
	for (char *c = name; *c; c++)
		if (!isascii(*c) || (!isalnum(*c) && (*c != '-' || c == name)))
			*c = '_';
	return xasprintf("%s-%s", name, hash);
}

char *state_default_dir(const struct policy *policy, char *const *env)
{
	const char *base = env_get(env, "XDG_STATE_HOME");

	if (base && base[0] == '/')
		return path_join(base, "sjail");
	return path_join(policy->home, USUAL_DIR);
}

int state_locate(struct policy *policy, struct err *err)
{
	auto_walk struct walk walk = { .distrust = policy };
	auto_free char *id = state_project_id(policy->real_project);

	if (walk_path(&walk, policy->state_dir, err) < 0)
		return err_prefix(err, "state_dir");
	if (path_within(policy->real_home, walk.real)) {
		err_set(err, "state_dir cannot be %s, which holds your home", walk.real);
		return err_remedy(err, "name a directory that is for sjail alone");
	}
	str_replace(&policy->state_dir, take_ptr(&walk.real));
	str_replace(&policy->project_state, xasprintf("%s/projects/%s", policy->state_dir, id));
	return 0;
}

bool state_is_private_home(const struct policy *policy, const char *path)
{
	const char *rest;

	if (!policy->state_dir || !path_within(path, policy->state_dir))
		return false;
	rest = path + strlen(policy->state_dir);
	if (!starts_with(rest, "/projects/"))
		return false;
	rest = strchr(rest + strlen("/projects/"), '/');
	return rest && (path_within(rest, "/home") || path_within(rest, "/" STATE_COPIES));
}

/* The usual state directory, if it is another. Only in the account's home is it guarded. */
static char *other_usual_dir(const struct policy *policy)
{
	auto_free char *usual = NULL;

	if (!policy->state_dir || !policy->real_home || !policy->home || !policy->account_home ||
	    !streq(policy->home, policy->account_home))
		return NULL;
	usual = path_join(policy->real_home, USUAL_DIR);
	return streq(usual, policy->state_dir) ? NULL : take_ptr(&usual);
}

static char *record_path(const char *state_dir, const char *kind, const char *about)
{
	auto_free char *hash = state_hash(about);

	return xasprintf("%s/%s/%s", state_dir, kind, hash);
}

static bool is_marked(const char *state_dir, const char *tree)
{
	auto_free char *mark = state_dir ? record_path(state_dir, WRITTEN, tree) : NULL;
	auto_free char *marks = mark ? path_parent(mark) : NULL;

	listing_expect(marks);
	return mark && !listing_lacks(mark) && access(mark, F_OK) == 0;
}

char *state_written_tree(const struct policy *policy, const char *path)
{
	auto_free char *usual = other_usual_dir(policy);
	auto_free char *tree = xstrdup(path);
	auto_listing const int look = listing_begin();

	for (; strlen(tree) > 1; str_replace(&tree, path_parent(tree)))
		if (is_marked(policy->state_dir, tree) || is_marked(usual, tree))
			return take_ptr(&tree);
	return NULL;
}

static int unmark(const char *state_dir, const char *tree, struct err *err)
{
	auto_free char *mark = record_path(state_dir, WRITTEN, tree);

	if (access(mark, F_OK) < 0 || unlink(mark) == 0 || errno == ENOENT)
		return 0;
	return err_errno(err, "cannot remove %s", mark);
}

int state_forget_tree(const struct policy *policy, const char *tree, struct err *err)
{
	auto_free char *usual = other_usual_dir(policy);

	return usual && unmark(usual, tree, err) < 0 ? -1 : unmark(policy->state_dir, tree, err);
}

void state_list_others(const struct policy *policy, struct strv *directories)
{
	auto_free char *given = xasprintf("%s/" USUAL_DIR "/" ELSEWHERE, policy->account_home);
	auto_free char *records = realpath(given, NULL);
	DIR *dir = records ? opendir(records) : NULL;

	for (const struct dirent *item; dir && (item = readdir(dir));) {
		auto_free char *record = path_join(records, item->d_name);
		auto_free char *other = item->d_name[0] == '.' ? NULL : state_read_record(record);

		if (other && other[0] == '/' && !streq(other, policy->state_dir) &&
		    access(other, F_OK) == 0)
			strv_push(directories, other);
	}
	if (dir)
		closedir(dir);
}

/* A user may arrange their state with links. Root reads other people's, and follows none. */
static int open_record(const char *record)
{
	const int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY;

	return geteuid() == 0 ? file_open_nolinks(AT_FDCWD, record, flags, 0) :
				open(record, flags | O_NOFOLLOW | O_CLOEXEC);
}

char *state_read_record(const char *record)
{
	auto_json struct json_object *object = NULL;
	auto_fd int fd = open_record(record);
	auto_buf struct buf text = { 0 };
	struct err ignored;

	if (fd < 0 || buf_read_all(&text, fd, RECORD_BYTES_MAX) < 0)
		return NULL;
	object = json_parse(buf_str(&text), text.len, &ignored);
	errno = EINVAL;
	if (json_get_int(object, "version", 0) != STATE_VERSION)
		return NULL;
	return xstrdup(json_get_str(object, "path"));
}

static int cannot_write(const struct policy *policy, const char *path, struct err *err)
{
	err_errno(err, "cannot make %s", path);
	if (err->errnum != ENOSPC && err->errnum != EDQUOT)
		return state_advise_move(policy, err);
	return err_remedy(err,
			  "check your quota, or set state_dir to a directory that you can write");
}

static int write_record(const char *record, const char *path)
{
	auto_json struct json_object *object = json_object_new_object();
	auto_free char *directory = path_parent(record);
	auto_free char *text = NULL;

	json_add_int(object, "version", STATE_VERSION);
	json_add_str(object, "path", path);
	text = xasprintf("%s\n", json_text(object));
	if (file_make_dirs(directory, 0700) < 0)
		return -1;
	return file_replace(AT_FDCWD, record, text, strlen(text), 0600);
}

/* State is often moved because the home cannot be written, so this may fail. */
static void note_in_usual(const struct policy *policy, const char *kind, const char *path)
{
	auto_free char *usual = other_usual_dir(policy);
	auto_free char *record = usual ? record_path(usual, kind, path) : NULL;

	if (record && access(record, F_OK) < 0)
		write_record(record, path);
}

static int mark_written(const struct policy *policy, const char *tree, struct err *err)
{
	auto_free char *mark = record_path(policy->state_dir, WRITTEN, tree);

	note_in_usual(policy, WRITTEN, tree);
	if (access(mark, F_OK) < 0 && write_record(mark, tree) < 0)
		return cannot_write(policy, mark, err);
	return 0;
}

static char *stamp_of(const char *record)
{
	struct stat st;

	if (lstat(record, &st) < 0)
		return NULL;
	return xasprintf("%ju %jd.%09ld", (uintmax_t)st.st_ino, (intmax_t)st.st_ctim.tv_sec,
			 st.st_ctim.tv_nsec);
}

char *state_stamp(const struct policy *policy)
{
	auto_free char *record = path_join(policy->project_state, STATE_OWNER_FILE);
	/* The stamp first: a file that changes after it no longer matches. */
	auto_free char *stamp = stamp_of(record);
	auto_free char *owner = state_read_record(record);

	return owner && streq(owner, policy->real_project) ? take_ptr(&stamp) : NULL;
}

static int claim_state(const struct policy *policy, struct err *err)
{
	auto_free char *record = path_join(policy->project_state, STATE_OWNER_FILE);
	auto_free char *owner = NULL, *stamp = NULL;
	struct stat st;

	if (stat(policy->state_dir, &st) < 0 &&
	    (file_make_dirs(policy->state_dir, 0700) < 0 || stat(policy->state_dir, &st) < 0))
		return cannot_write(policy, policy->state_dir, err);
	if (st.st_uid != geteuid() || st.st_mode & S_IWOTH) {
		err_set(err, "the state directory %s is not yours alone", policy->state_dir);
		return err_remedy(err, "set state_dir to a directory of your own, with mode 0700");
	}
	stamp = policy->state_stamp ? stamp_of(record) : NULL;
	if (stamp && streq(stamp, policy->state_stamp))
		return 0;
	owner = state_read_record(record);
	/* On NFS, a record that another first start has just replaced reads as stale. */
	if (!owner && (errno == ENOENT || errno == ESTALE))
		return write_record(record, policy->real_project) < 0 ?
			       cannot_write(policy, record, err) :
			       0;
	if (owner && streq(owner, policy->real_project))
		return 0;
	err_set(err, "%s is damaged, or is another project's or a newer sjail's", record);
	return err_remedy(err, "move %s away", policy->project_state);
}

/* Every jail makes state before it runs, so this is where its writable trees go on record. */
static int record_jail(const struct policy *policy, struct err *err)
{
	if (claim_state(policy, err) < 0 || mark_written(policy, policy->real_project, err) < 0 ||
	    (policy->fs.host_tmp && mark_written(policy, "/tmp", err) < 0))
		return -1;
	note_in_usual(policy, ELSEWHERE, policy->state_dir);
	rules_each(rule, &policy->fs.rw)
		if (rule->real && mark_written(policy, rule->real, err) < 0)
			return -1;
	return 0;
}

char *policy_state_subdir(const struct policy *policy, const char *name, struct err *err)
{
	auto_free char *path = path_join(policy->project_state, name);

	if (record_jail(policy, err) < 0)
		return NULL;
	if (file_make_dirs(path, 0700) < 0) {
		cannot_write(policy, path, err);
		return NULL;
	}
	return take_ptr(&path);
}
