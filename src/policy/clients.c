/*
 * Finding Slurm's clients, which run outside the jail. The policy holds only the directories to
 * search. Each client is looked up in them when it is needed, by the host that will run it, since
 * a site may wrap some clients and not others, and on some hosts only.
 */
#include "policy/clients.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/layout.h"
#include "base/listing.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/load.h"

#ifdef WITH_SLURM
#define BUILT_WITH_SLURM true
#else
#define BUILT_WITH_SLURM false
#endif

/* In slurm.env: those directories of the starting shell's PATH that only root can change. */
#define SEARCH_VARIABLE "SJAIL_CLIENT_PATH"
#define LONG_SEARCH 12 /* directories */
#define USUAL_DIRECTORIES "/usr/local/bin:/usr/bin"
#define PROGRAM_HEAD_BYTES (512 << 10) /* holds the names of a program's libraries and symbols */

static bool roots_alone(const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 && st.st_uid == 0 && !(st.st_mode & S_IWOTH) &&
	       (!(st.st_mode & S_IWGRP) || st.st_gid == 0);
}

static bool has_program(const char *directory, const char *name)
{
	auto_free char *path = path_join(directory, name);
	struct stat st;

	return stat(path, &st) == 0 && S_ISREG(st.st_mode) && st.st_mode & S_IXUSR;
}

/*
 * A wrapper of the user's own would be handed the jail's words, and might do anything with them.
 * So a program must be root's, unless config or the build has @vouched for its directory.
 */
static void try_directory(const struct policy *policy, const char *directory, const char *name,
			  bool vouched, struct strv *paths)
{
	auto_free char *real = NULL, *path = NULL, *target = NULL;
	struct err ignored;
	struct stat st;

	if (!directory || !has_program(directory, name) ||
	    !(real = policy_trusted_path(policy, directory, &ignored)))
		return;
	/* A link keeps its name, by which one wrapper may serve several clients. */
	path = path_join(real, name);
	if (strv_has(paths, path) || lstat(path, &st) < 0 || policy_jail_writes(policy, path) ||
	    (S_ISLNK(st.st_mode) && !(target = policy_trusted_path(policy, path, &ignored))))
		return;
	if (vouched || (roots_alone(real) && roots_alone(path)))
		strv_push(paths, path);
}

static void try_list(const struct policy *policy, const char *list, const char *name,
		     struct strv *paths)
{
	auto_strv struct strv directories = { 0 };

	strv_split(&directories, list ? list : "", ":");
	strv_each(directory, &directories)
		try_directory(policy, *directory, name, false, paths);
}

void clients_locate(const struct policy *policy, const char *name, struct strv *paths)
{
	const char *search = env_get(policy->slurm.env.v, SEARCH_VARIABLE);
	auto_listing const int look = listing_begin();

	/* The tickets of the first release have no list to search. */
	if (!search || policy_source(policy, "slurm.bindir"))
		try_directory(policy, policy->slurm.bindir, name, true, paths);
	try_list(policy, search, name, paths);
	if (!paths->n)
		try_directory(policy, SLURM_BINDIR, name, true, paths);
	if (!paths->n)
		try_list(policy, USUAL_DIRECTORIES, name, paths);
}

static bool may_hold_a_client(const char *directory)
{
	static const char *const clients[] = { SLURM_CLIENTS, NULL };
	DIR *stream = opendir(directory);
	const struct dirent *entry;

	if (!stream)
		return errno != ENOENT;
	errno = 0;
	while ((entry = readdir(stream)) &&
	       (entry->d_name[0] != 's' || !text_matches(entry->d_name, clients)))
		continue;

	bool may = entry || errno;

	closedir(stream);
	return may;
}

void clients_shorten_search(const struct policy *policy, struct strv *env)
{
	auto_strv struct strv directories = { 0 }, kept = { 0 }, places = { 0 };
	auto_free char *list = NULL;
	struct err ignored;

	strv_split(&directories, env_get(env->v, SEARCH_VARIABLE), ":");
	if (!directories.n)
		return;
	strv_each(directory, &directories) {
		auto_free char *real = NULL;

		if (directories.n >= LONG_SEARCH && !path_within(*directory, "/usr") &&
		    !may_hold_a_client(*directory))
			continue;
		/* /bin is often /usr/bin again. */
		real = policy_trusted_path(policy, *directory, &ignored);
		if (real && strv_has(&places, real))
			continue;
		if (real)
			strv_push(&places, real);
		strv_push(&kept, *directory);
	}
	list = strv_join(&kept, ":");
	env_set(env, SEARCH_VARIABLE, list);
}

char *clients_path(const struct policy *policy, const char *name)
{
	auto_strv struct strv paths = { 0 };

	clients_locate(policy, name, &paths);
	return paths.n ? xstrdup(paths.v[0]) : path_join(CLIENTS_NOWHERE, name);
}

char *clients_real_path(const struct policy *policy, const char *name)
{
	auto_strv struct strv paths = { 0 };

	clients_locate(policy, name, &paths);
	/* A site that names the directory may do so because PATH leads to another Slurm. */
	for (size_t i = 0; !policy_source(policy, "slurm.bindir") && paths.n > 1 && i < paths.n;
	     i++)
		if (!clients_is_wrapper(paths.v[i]))
			return xstrdup(paths.v[i]);
	return paths.n ? xstrdup(paths.v[0]) : path_join(CLIENTS_NOWHERE, name);
}

static bool holds_name(const struct buf *head, const char *name)
{
	return memmem(head->data, head->len, name, strlen(name) + 1);
}

/* Slurm's programs link its private library, or hold a copy of it. Others get only libslurm. */
bool clients_is_wrapper(const char *path)
{
	auto_fd int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	auto_buf struct buf head = { 0 };

	while (fd >= 0 && head.len < PROGRAM_HEAD_BYTES && buf_read_some(&head, fd) > 0 &&
	       starts_with(head.data, "\177ELF"))
		if (holds_name(&head, "libslurmfull.so") ||
		    (holds_name(&head, "slurm_conf_lock") && holds_name(&head, "slurm_log_init")))
			return false;
	return true;
}

bool clients_has_wrapper(const struct policy *policy, const char *name)
{
	auto_strv struct strv paths = { 0 };

	clients_locate(policy, name, &paths);
	return paths.n && clients_is_wrapper(paths.v[0]);
}

static void keep_search_path(struct policy *policy, const char *path)
{
	auto_strv struct strv directories = { 0 }, kept = { 0 };
	auto_free char *list = NULL;

	strv_split(&directories, path ? path : "", ":");
	strv_each(directory, &directories)
		if (**directory == '/' && !policy_jail_writes(policy, *directory) &&
		    !strv_has(&kept, *directory) && roots_alone(*directory))
			strv_push(&kept, *directory);
	list = strv_join(&kept, ":");
	env_set(&policy->slurm.env, SEARCH_VARIABLE, list);
}

int clients_find(struct policy *policy, char *const *env, struct err *err)
{
	static const char *const names[] = { "SLURM_CONF", "SLURM_CONF_SERVER",
					     "SLURM_SACK_SOCKET" };
	auto_free char *named = take_ptr(&policy->slurm.bindir);
	auto_strv struct strv found = { 0 };

	if (!BUILT_WITH_SLURM || !policy->slurm.enabled) {
		policy->slurm.enabled = false;
		return 0;
	}
	if (named && !has_program(named, "sbatch")) {
		err_set(err, "slurm.bindir is %s, which holds no sbatch", named);
		return err_remedy(err, "correct it, or set slurm.enabled to false");
	}
	if (named && !(policy->slurm.bindir = policy_trusted_path(policy, named, err)))
		return err_prefix(err, "Slurm's clients");
	keep_search_path(policy, env_get(env, "PATH"));
	clients_locate(policy, "sbatch", &found);
	if (!named && found.n)
		policy->slurm.bindir = path_parent(found.v[0]);
	policy->slurm.enabled = policy->slurm.bindir;
	for (size_t i = 0; policy->slurm.enabled && i < ARRAY_LEN(names); i++)
		if (env_get(env, names[i]))
			env_set(&policy->slurm.env, names[i], env_get(env, names[i]));
	return 0;
}

/* The value may be a list, or have a prefix as "FILE:/tmp/x" does. Clients start from "/". */
bool clients_value_is_writable(const struct policy *policy, const char *value)
{
	auto_strv struct strv pieces = { 0 };

	strv_push(&pieces, value);
	strv_split(&pieces, value, ":");
	strv_split(&pieces, value, ":;,= \t\n\"'");
	strv_each(piece, &pieces) {
		bool tilde = starts_with(*piece, "~/");
		auto_free char *path =
			path_join(tilde ? policy->home : "/", *piece + (tilde ? 2 : 0));
		auto_free char *clean = path_clean(path), *real = NULL;
		struct err err = { 0 };

		if (!strchr(*piece, '/'))
			continue;
		real = policy_trusted_path(policy, path, &err);
		if (policy_jail_writes(policy, clean) || (!real && err.errnum != ENOENT))
			return true;
	}
	return false;
}

void clients_check_env(struct policy *policy)
{
	struct strv *env = &policy->slurm.env;
	const char *conf = env_get(env->v, "SLURM_CONF");
	auto_free char *directory = conf ? path_parent(conf) : NULL;
	auto_free char *real = NULL, *real_directory = NULL;
	auto_listing const int look = listing_begin();
	struct err ignored;

	/* Slurm reads plugstack.conf and its other files from beside this one. */
	if (conf && (!(real = policy_trusted_path(policy, conf, &ignored)) ||
		     !(real_directory = policy_trusted_path(policy, directory, &ignored))))
		env_unset(env, "SLURM_CONF");
	/* The directories to search are checked when they are used. */
	for (size_t i = env->n; i-- > 0;)
		if (!starts_with(env->v[i], SEARCH_VARIABLE "=") && strchr(env->v[i], '=') &&
		    clients_value_is_writable(policy, strchr(env->v[i], '=') + 1))
			strv_remove(env, i);
}

void clients_use_node(struct policy *policy, char *const *slurm_env)
{
	struct strv *env = &policy->slurm.env;
	const char *conf = env_get(slurm_env, "SLURM_CONF");
	const char *sack = env_get(env->v, "SLURM_SACK_SOCKET");

	/* slurmd serves its own socket, which the clients find unless they are sent elsewhere. */
	if (sack && access(sack, F_OK) < 0)
		env_unset(env, "SLURM_SACK_SOCKET");
	if (conf && policy->slurm.enabled) {
		env_set(env, "SLURM_CONF", conf);
		env_unset(env, "SLURM_CONF_SERVER");
	}
	clients_check_env(policy);
}
