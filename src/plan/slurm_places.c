/*
 * Runs outside. It trusts the site's files and programs, and reads none that a jail can write.
 * Each source only adds to what is hidden, so all are used and none overrules another.
 */
#include "plan/slurm_places.h"

#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/builtin_paths.h"
#include "plan/host_path.h"
#include "plan/slurm_conf.h"
#include "policy/clients.h"
#include "policy/path_trust.h"

/* Where packages put things. These hold even where no configuration can be read. */
static char *const packaged_files[] = {
	"/etc/munge",
	"/etc/slurm",
	"/etc/slurm-llnl",
	"/run/munge",
	"/run/slurm",
	"/run/slurmctld",
	"/run/slurmdbd",
	"/var/lib/munge",
	"/var/lib/slurm",
	"/var/spool/slurm",
	"/var/spool/slurmd",
	"/var/spool/slurmctld",
	NULL,
};

static char *const packaged_sockets[] = {
	"/run/munge/munge.socket.2",
	"/run/slurm/sack.socket",
	"/run/slurmctld/sack.socket",
	"/run/slurmdbd/sack.socket",
	NULL,
};

/* The last is the copy that slurmd or sackd keeps on a configless host. */
static char *const packaged_configs[] = { "/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf",
					  "/run/slurm/conf/slurm.conf", NULL };

struct search {
	struct slurm_places *places;
	const struct policy *policy;
	char *const *env;
	struct strv plugin_dirs;
};

void slurm_places_free(struct slurm_places *places)
{
	strv_free(&places->sockets);
	strv_free(&places->serving);
	strv_free(&places->files);
	strv_free(&places->configs);
}

static void add(struct strv *list, const char *path)
{
	if (path[0] == '/' && !strv_has(list, path))
		strv_push(list, path);
}

static void add_within(struct strv *list, const char *directory, const char *name)
{
	auto_free char *path = path_join(directory, name);

	add(list, path);
}

/* Unlike policy_trusted_path(), this accepts a path that does not exist yet. */
static bool is_beyond_jails(const struct policy *policy, const char *path)
{
	auto_walk struct walk walk = { .distrust = policy };
	struct err ignored;

	if (path[0] != '/' || walk_path(&walk, path, &ignored) < 0)
		return false;
	strv_each(stop, &walk.stops)
		if (policy_jail_writes(policy, *stop) || policy_jail_wrote(policy, *stop))
			return false;
	return true;
}

/* One of Slurm's own variables, as the real clients get it and as the caller has it. */
static void add_variable(struct strv *list, const struct search *search, const char *name)
{
	const char *const values[] = { env_get(search->policy->slurm.env.v, name),
				       env_get(search->env, name) };

	for (size_t i = 0; i < ARRAY_LEN(values); i++)
		if (values[i] && is_beyond_jails(search->policy, values[i]))
			add(list, values[i]);
}

/* Also notes where libslurm looks for its plugins. */
static void list_configs(struct search *search, struct strv *configs)
{
	auto_free char *client = clients_real_path(search->policy, "sbatch");
	auto_strv struct strv libraries = { 0 };
	auto_strv struct strv paths = { 0 };

	add_variable(configs, search, "SLURM_CONF");
	strv_extend(&paths, packaged_configs);
	builtin_libraries(CHAPERON_PATH, "libslurm.so", &libraries);
	/* Clients under a prefix of their own may have another libslurm than the chaperon. */
	if (!path_within(client, SLURM_BINDIR))
		builtin_libraries(client, "libslurmfull.so", &libraries);
	strv_each(library, &libraries)
		builtin_paths(*library, "/slurm", &paths);
	strv_each(path, &paths) {
		if (ends_with(*path, "/slurm.conf"))
			add(configs, *path);
		else if (ends_with(*path, "/slurm") || ends_with(*path, "/slurm-wlm"))
			add(&search->plugin_dirs, *path);
	}
}

/* A spool can be set to /tmp, or to a prefix that holds much else. */
static bool is_shared(const struct policy *policy, const char *directory)
{
	auto_free char *real = realpath(directory, NULL);
	auto_free char *programs = path_join(directory, "bin");
	struct stat st;

	return real && (!strchr(real + 1, '/') || path_within(policy->real_home, real) ||
			path_within(PKGLIBEXECDIR, real) || access(programs, F_OK) == 0 ||
			(stat(real, &st) == 0 && (st.st_mode & S_IWOTH)));
}

static void add_spools(struct search *search, const struct slurm_file *file)
{
	static const char *const secrets[] = { "jwt_hs256.key", "cred_state", "conf-cache" };
	auto_strv struct strv values = { 0 };

	slurm_file_values(file, "slurmdspooldir", &values);
	slurm_file_values(file, "statesavelocation", &values);
	strv_each(value, &values) {
		auto_free char *path =
			slurm_expand_path(*value, env_get(search->env, "SLURMD_NODENAME"));

		if (!is_shared(search->policy, path))
			add(&search->places->files, path);
		else
			for (size_t i = 0; i < ARRAY_LEN(secrets); i++)
				add_within(&search->places->files, path, secrets[i]);
	}
}

static void add_auth(struct slurm_places *places, const struct slurm_file *file)
{
	static const char *const beside[] = { "slurm.key", "slurm.jwks", "slurmdbd.conf" };
	auto_free char *directory = path_parent(file->paths.v[0]);
	const char *cluster = env_get(file->settings.v, "clustername");
	auto_strv struct strv values = { 0 };
	auto_strv struct strv sockets = { 0 };
	auto_strv struct strv keys = { 0 };

	slurm_file_values(file, "authinfo", &values);
	slurm_file_values(file, "accountingstoragepass", &values);
	slurm_file_values(file, "authaltparameters", &values);
	strv_each(value, &values) {
		slurm_auth_socket(*value, &sockets);
		slurm_option_values(*value, "jwt_key=", &keys);
		slurm_option_values(*value, "jwks=", &keys);
	}
	if (cluster)
		strv_pushf(&sockets, "/run/slurm-%s/sack.socket", cluster);
	strv_each(socket, &sockets)
		add(&places->sockets, *socket);
	for (size_t i = 0; i < ARRAY_LEN(beside); i++)
		strv_push(&keys, beside[i]);
	strv_each(key, &keys)
		add_within(&places->files, directory, *key);
}

static int add_config(struct search *search, const char *path, struct err *err)
{
	auto_slurm_file struct slurm_file file = { 0 };
	auto_strv struct strv plugin_paths = { 0 };

	if (slurm_file_read(&file, path, err) < 0)
		return -1;
	if (!file.paths.n)
		return 0;
	add(&search->places->configs, path);
	strv_each(read, &file.paths)
		add(&search->places->files, *read);
	add_auth(search->places, &file);
	add_spools(search, &file);
	slurm_file_values(&file, "plugindir", &plugin_paths);
	strv_each(list, &plugin_paths)
		strv_split(&search->plugin_dirs, *list, ":");
	return 0;
}

/* With no AuthInfo, Slurm's plugin uses the socket that its libmunge was built with. */
static void add_munge(struct search *search)
{
	auto_strv struct strv libraries = { 0 };
	auto_strv struct strv sockets = { 0 };

	strv_each(directory, &search->plugin_dirs) {
		auto_free char *plugin = path_join(*directory, "auth_munge.so");

		if (plugin[0] == '/' && access(plugin, F_OK) == 0)
			builtin_libraries(plugin, "libmunge.so", &libraries);
	}
	if (!libraries.n)
		builtin_libraries(CHAPERON_PATH, "libmunge.so", &libraries);
	strv_each(library, &libraries) {
		auto_free char *directory = path_parent(*library);
		auto_free char *daemon = path_join(directory, "../sbin/munged");

		builtin_paths(*library, "/", &sockets);
		builtin_paths(daemon, "/munge.key", &search->places->files);
	}
	/* A constant that merely starts with a slash has no second one. */
	strv_each(socket, &sockets)
		if (strchr(*socket + 1, '/') && !path_within(*socket, "/dev") &&
		    !path_within(*socket, "/proc"))
			add(&search->places->sockets, *socket);
}

/* munged keeps a write-only lock file beside its socket, whatever that is called. */
static bool has_munge_lock(const char *socket)
{
	auto_free char *lock = xasprintf("%s.lock", socket);
	struct stat st;

	return lstat(lock, &st) == 0 && st.st_mode == (S_IFREG | S_IWUSR);
}

/* Sites often give these two accounts an id among the users'. */
static bool is_daemons_id(uid_t uid)
{
	const struct passwd *account = id_is_system(uid) ? NULL : getpwuid(uid);

	return uid != getuid() &&
	       (id_is_system(uid) || (account && (streq(account->pw_name, "munge") ||
						  streq(account->pw_name, "slurm"))));
}

static bool is_daemons_link(const struct path_link *link, const void *context)
{
	(void)context;
	return is_daemons_id(link->owner);
}

/* Can no ordinary user put something else at the canonical @path? */
static bool stays_in_place(const char *path)
{
	auto_free char *dir = path_parent(path);
	struct stat st;

	for (; strlen(dir) > 1; str_replace(&dir, path_parent(dir)))
		if (resolve_exact(dir, &st) < 0 || !is_daemons_id(st.st_uid) ||
		    (!(st.st_mode & S_ISVTX) &&
		     ((st.st_mode & S_IWOTH) ||
		      ((st.st_mode & S_IWGRP) && !id_is_system(st.st_gid)))))
			return false;
	return true;
}

/*
 * Anyone can put a name in the kernel's list, and a mere look-up can mount a filesystem. So only
 * likely paths are examined, and no ordinary user's socket, link or directory counts. Returns the
 * canonical path, which later look-ups therefore find unchanged; or NULL.
 */
static char *credential_socket(const char *path, const struct plan *plan)
{
	auto_link_walk struct link_walk walk = { .may_follow = is_daemons_link };
	struct stat st;

	if (!strstr(path, "munge") && !ends_with(path, "/sack.socket") &&
	    !(plan && plan_shows_host(plan_mount_at(plan, path)) && has_munge_lock(path)))
		return NULL;
	if (link_walk(&walk, path) < 0 || walk.missing || !stays_in_place(walk.real) ||
	    resolve_exact(walk.real, &st) < 0 || !S_ISSOCK(st.st_mode) || !is_daemons_id(st.st_uid))
		return NULL;
	return take_ptr(&walk.real);
}

static void add_serving(struct slurm_places *places, const struct plan *plan)
{
	FILE *list = fopen("/proc/net/unix", "re");
	auto_free char *line = NULL;
	size_t size = 0;

	if (!list)
		return;
	while (getline(&line, &size, list) > 0) {
		char *path = strstr(line, " /");
		auto_free char *real = NULL;

		/* These flags mark a listener. */
		if (!path++ || !strstr(line, " 00010000 "))
			continue;
		path[strcspn(path, "\n")] = '\0';
		real = strv_has(&places->sockets, path) ? NULL : credential_socket(path, plan);
		if (real && !strv_has(&places->sockets, real))
			add(&places->serving, real);
	}
	(void)fclose(list);
}

static void search_free(struct search *search)
{
	strv_free(&search->plugin_dirs);
}
#define auto_search __attribute__((cleanup(search_free)))

int slurm_places_find(struct slurm_places *places, const struct policy *policy, char *const *env,
		      const struct plan *plan, struct err *err)
{
	auto_search struct search search = { .places = places, .policy = policy, .env = env };
	auto_strv struct strv configs = { 0 };

	strv_extend(&places->files, packaged_files);
	strv_extend(&places->sockets, packaged_sockets);
	add_variable(&places->sockets, &search, "SLURM_SACK_SOCKET");
	add_variable(&places->files, &search, "SLURM_SACK_KEY");
	add_variable(&places->files, &search, "SLURM_SACK_JWKS");
	list_configs(&search, &configs);
	strv_each(config, &configs)
		if (add_config(&search, *config, err) < 0)
			return -1;
	add_munge(&search);
	add_serving(places, plan);
	return 0;
}

int slurm_pmix_bases(const struct policy *policy, char *const *env, struct strv *bases,
		     struct err *err)
{
	auto_search struct search search = { .policy = policy, .env = env };
	auto_strv struct strv configs = { 0 };
	auto_strv struct strv values = { 0 };

	list_configs(&search, &configs);
	strv_each(config, &configs) {
		auto_free char *directory = path_parent(*config);
		auto_free char *path = path_join(directory, "mpi.conf");
		auto_slurm_file struct slurm_file slurm = { 0 };
		auto_slurm_file struct slurm_file mpi = { 0 };

		if (slurm_file_read(&slurm, *config, err) < 0 ||
		    slurm_file_read(&mpi, path, err) < 0)
			return -1;
		slurm_file_values(&slurm, "tmpfs", &values);
		slurm_file_values(&mpi, "pmixclitmpdirbase", &values);
	}
	strv_each(value, &values)
		strv_take(bases, slurm_expand_path(*value, env_get(env, "SLURMD_NODENAME")));
	return 0;
}

bool slurm_writes_after_task(const struct policy *policy)
{
	static const char *const scripts[] = { "epilog=*", "epilogslurmctld=*",
					       "jobcomptype=*script", NULL };
	const char *path = env_get(policy->slurm.env.v, "SLURM_CONF");
	auto_slurm_file struct slurm_file file = { 0 };
	struct err ignored;

	if (policy->slurm.epilog_text == EPILOG_TEXT_EXPECTED || !path ||
	    slurm_file_read(&file, path, &ignored) < 0 || !file.paths.n)
		return true;
	/* Under contain_spank a hook has descriptors of its own, and cannot move slurmstepd's. */
	strv_each(setting, &file.settings)
		if (strcasestr(*setting, "contain_spank") ||
		    (policy->slurm.epilog_text == EPILOG_TEXT_AUTO &&
		     text_matches(*setting, scripts)))
			return true;
	return false;
}
