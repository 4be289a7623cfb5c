/* Finds the user's software from their environment, and maps it read-only. */
#include <dirent.h>
#include <fnmatch.h>
#include <search.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/discover.h"

#define PYVENV_MAX (16U << 10)
#define HOPS_MAX 3 /* a link on PATH, to a venv, to its interpreter */
#define SPACK_DEPTH_MAX 4

/* clang-format off */
/* Lists of directories that are mapped as they are. */
static const char *const list_names[] = {
	"LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH",
	"PKG_CONFIG_PATH", "MANPATH", "PYTHONPATH", "PERL5LIB", "R_LIBS", "R_LIBS_USER", "R_LIBS_SITE",
	"LMOD_RC", "LMOD_PACKAGE_PATH", "LMOD_MODULERCFILE", "MODULERCFILE", NULL,
};

/* Installations that are mapped whole. */
static const char *const root_names[] = {
	"CONDA_PREFIX", "CONDA_PREFIX_[0-9]", "VIRTUAL_ENV", "SPACK_ROOT", "HOMEBREW_PREFIX", "NVM_DIR",
	"PYENV_ROOT", "RUSTUP_HOME", "JAVA_HOME", "CUDA_HOME", "CUDA_PATH", "ROCM_PATH", "GOROOT",
	"MKLROOT", "EBROOT*", "MODULESHOME", "LMOD_PKG", NULL,
};

static const char *const program_names[] = {
	"CONDA_EXE", "MAMBA_EXE", "LMOD_CMD", "MODULES_CMD", NULL,
};

static const char *const module_names[] = { "MODULEPATH", "MODULESHOME", "MODULES_CMD" };

/* What sites call the directories that hold their software. */
static const char *const site_names[] = {
	"opt", "app", "apps", "appl", "sw", "soft", "software", "packages", "easybuild", "spack",
	"ohpc", "cvmfs", NULL,
};

static const char *const site_roots[] = {
	"/opt", "/app", "/apps", "/appl", "/sw", "/soft", "/software", "/packages", "/cvmfs",
	"/nix/store", "/gnu/store", "/cm/shared/apps", "/cm/local/apps", "/share/apps",
	"/shared/apps", "/cluster/apps", "/cluster/software", "/home/linuxbrew/.linuxbrew",
};

/* Any of these shows that a directory holds an installation and nothing else. */
static const char *const prefix_marks[] = {
	"conda-meta", "pyvenv.cfg", ".spack", "Cellar", "easybuild", "share/spack",
};

static const char *const prefix_parts[] = {
	"bin", "lib", "lib64", "libexec", "include", "share", "share/man",
};
/* clang-format on */

struct search {
	struct policy *policy;
	struct strv seen; /* prefixes */
	bool conda;
	void *spellings, *reals, *found; /* tsearch(3) trees of the first @indexed ro rules */
	size_t indexed;
};

static void add_programs(struct search *search, const char *path, const char *why, int hops);

static bool has_entry(const char *dir, const char *name)
{
	auto_free char *path = path_join(dir, name);

	return !listing_lacks(path) && access(path, F_OK) == 0;
}

/* Every jail has these, and Windows drives are slow to ask. */
static bool needs_no_look(const char *path)
{
	static const char *const system[] = { "/usr/bin",   "/usr/sbin",	"/bin", "/sbin",
					      "/usr/games", "/usr/local/games", NULL };

	return path[0] != '/' || text_matches(path, system) || discover_on_windows(path);
}

static int by_text(const void *a, const void *b)
{
	return strcmp(a, b);
}

static void keep_text(void *text)
{
	(void)text;
}

static void search_free(struct search *search)
{
	strv_free(&search->seen);
	tdestroy(search->spellings, keep_text);
	tdestroy(search->reals, keep_text);
	tdestroy(search->found, keep_text);
}

/* A long PATH makes a thousand rules, and each new one is compared with them. */
static void index_rules(struct search *search)
{
	for (const struct rules *ro = &search->policy->fs.ro; search->indexed < ro->n;) {
		const struct rule *rule = &ro->v[search->indexed++];

		(void)tsearch(rule->value, &search->spellings, by_text);
		if (rule->real && rule->layer != LAYER_PROJECT)
			(void)tsearch(rule->real, &search->reals, by_text);
		if (rule->real && rule->layer == LAYER_AUTO)
			(void)tsearch(rule->real, &search->found, by_text);
	}
}

static bool is_within(struct search *search, void *const *trees, const char *real)
{
	auto_free char *path = xstrdup(real);

	index_rules(search);
	for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
		*end = '\0';
		if (tfind(path, trees, by_text))
			return true;
	}
	return false;
}

static bool record(struct search *search, const char *path, const struct resolved *found,
		   const char *why)
{
	struct rules *ro = &search->policy->fs.ro;
	/* A spelling with ".." in it would not survive being cleaned. */
	auto_free char *spelled = path_clean(strstr(path, "/..") ? found->real : path);

	if (ro->n >= DISCOVER_RULES_MAX || discover_too_wide(search->policy, found) ||
	    policy_jail_writes(search->policy, found->real))
		return false;
	if (path_within(found->real, "/usr") && !found->link_count)
		return false;
	index_rules(search);
	/* A part of a Python package needs its own mount: see user_packages.c. */
	if (tfind(spelled, &search->spellings, by_text) ||
	    (!found->link_count && !strstr(spelled, "/site-packages/") &&
	     is_within(search, &search->reals, found->real)))
		return true;
	policy_add_found(ro, spelled, found->real, why);
	return true;
}

static bool add_path(struct search *search, const char *path, const char *why)
{
	auto_resolved struct resolved found = { 0 };

	return !needs_no_look(path) && discover_resolve(search->policy, path, &found) &&
	       record(search, path, &found, why);
}

static bool add_within(struct search *search, const char *dir, const char *name, const char *why)
{
	auto_free char *path = path_join(dir, name);

	return add_path(search, path, why);
}

/* Maps each directory that @glob names in its last component, so new ones can go beside them. */
static void add_children(struct search *search, const char *dir, const char *glob, const char *why)
{
	auto_free char *pattern = path_join(dir, glob);
	auto_free char *path = path_parent(pattern);
	auto_resolved struct resolved found = { 0 };
	auto_strv struct strv children = { 0 };

	if (!discover_resolve(search->policy, path, &found))
		return;
	(void)resolve_list(found.real, DT_DIR, &children);
	strv_each(child, &children)
		if (fnmatch(path_base(glob), path_base(*child), 0) == 0)
			add_within(search, path, path_base(*child), why);
}

/*
 * The outermost directory above @real that has a site's name for software and is not the user's;
 * /opt itself only if @opt_too. For CVMFS it is the repository. The caller frees it.
 */
static char *site_root(const struct policy *policy, const char *real, bool opt_too)
{
	for (const char *end = real; *end;) {
		auto_free char *root = NULL;
		struct stat st;

		end += 1 + strcspn(end + 1, "/");
		root = xstrndup(real, (size_t)(end - real));
		if (streq(root, "/cvmfs"))
			continue;
		if (starts_with(root, "/cvmfs/") ||
		    (text_matches(path_base(root), site_names) && !streq(root, "/opt") &&
		     resolve_exact(root, &st) == 0 && st.st_uid != policy->uid))
			return take_ptr(&root);
	}
	return opt_too && path_within(real, "/opt") ? xstrdup("/opt") : NULL;
}

/* Packages of Nix, Guix, CVMFS and Spack find each other by absolute paths within one store. */
static bool add_store(struct search *search, const char *real, const char *why)
{
	auto_free char *dir = NULL;

	if (path_within(real, "/nix/store") || path_within(real, "/gnu/store"))
		dir = xstrndup(real, strlen("/nix/store"));
	else if (path_within(real, "/cvmfs"))
		dir = site_root(search->policy, real, false);
	if (dir)
		return add_path(search, dir, why);
	if (!has_entry(real, ".spack") || policy_jail_wrote(search->policy, real))
		return false;
	dir = path_parent(real);
	for (int i = 0; i < SPACK_DEPTH_MAX; i++, str_replace(&dir, path_parent(dir)))
		if (has_entry(dir, ".spack-db") && !policy_jail_wrote(search->policy, dir))
			return add_path(search, dir, why);
	return false;
}

/* A venv names its interpreter, but one that a jail could write may name anything. */
static void add_interpreter(struct search *search, const char *venv, const char *why, int hops)
{
	auto_free char *path = path_join(venv, "pyvenv.cfg");
	auto_strv struct strv lines = { 0 };
	auto_buf struct buf text = { 0 };

	if (resolve_read(path, &text, PYVENV_MAX) < 0 || policy_jail_wrote(search->policy, path))
		return;
	strv_split(&lines, buf_str(&text), "\r\n");
	strv_each(line, &lines)
		if (starts_with(*line, "home = /"))
			add_programs(search, *line + strlen("home = "), why, hops + 1);
}

/* What an installation needs from outside its own directory. */
static void add_relatives(struct search *search, const char *real, const char *why, int hops)
{
	auto_free char *parent = path_parent(real);
	auto_free char *base = path_parent(parent);

	add_store(search, real, why);
	add_interpreter(search, real, why, hops);
	if (!has_entry(real, "conda-meta"))
		return;
	search->conda = true;
	if (streq(path_base(parent), "envs") && has_entry(base, "conda-meta") &&
	    !policy_jail_wrote(search->policy, base))
		add_path(search, base, why);
}

static bool is_whole_prefix(const struct policy *policy, const struct resolved *prefix)
{
	auto_free char *site = NULL;

	if (prefix->st.st_uid != policy->uid) {
		site = site_root(policy, prefix->real, true);
		if (site && !streq(prefix->real, "/opt"))
			return true;
	}
	for (size_t i = 0; i < ARRAY_LEN(prefix_marks); i++) {
		auto_free char *parent = NULL;

		if (!has_entry(prefix->real, prefix_marks[i]))
			continue;
		/* A mark at the top of another jail's project must not show all of that project. */
		parent = path_parent(prefix->real);
		return !policy_jail_wrote(policy, prefix->real) ||
		       policy_jail_wrote(policy, parent);
	}
	return false;
}

static void add_prefix(struct search *search, const char *path, bool named, const char *why,
		       int hops)
{
	const struct policy *policy = search->policy;
	auto_resolved struct resolved found = { 0 };

	if (needs_no_look(path) || strv_has(&search->seen, path))
		return;
	strv_push(&search->seen, path);
	if (!discover_resolve(policy, path, &found) || policy_jail_writes(policy, found.real))
		return;
	if (path_within(found.real, "/usr")) {
		record(search, path, &found, why);
		return;
	}
	if ((named || is_whole_prefix(policy, &found)) && record(search, path, &found, why)) {
		add_relatives(search, found.real, why, hops);
		return;
	}
	for (size_t i = 0; i < ARRAY_LEN(prefix_parts); i++)
		/* Directly in a home, only these are sure to be software. */
		if (!streq(found.real, policy->real_home) || starts_with(prefix_parts[i], "lib"))
			add_within(search, path, prefix_parts[i], why);
}

/* A program by itself: with its installation if it has one, or its npm package. */
static void add_program(struct search *search, const char *path, const char *why, int hops)
{
	auto_resolved struct resolved found = { 0 };
	auto_free char *dir = NULL;
	const char *packages;

	if (needs_no_look(path) || !discover_resolve(search->policy, path, &found) ||
	    !S_ISREG(found.st.st_mode) || !(found.st.st_mode & S_IXUSR))
		return;
	dir = path_parent(found.real);
	packages = strstr(dir, "/node_modules/");
	if (packages) {
		str_replace(&dir,
			    xstrndup(dir, (size_t)(packages - dir) + strlen("/node_modules")));
		add_path(search, dir, why);
	} else if (streq(path_base(dir), "bin") || streq(path_base(dir), "libexec")) {
		add_programs(search, dir, why, hops + 1);
	}
	record(search, path, &found, why);
}

/* ~/.local/bin and its like are mostly links to programs that are installed elsewhere. */
static void add_link_targets(struct search *search, const char *dir, const char *why, int hops)
{
	auto_strv struct strv links = { 0 };

	(void)resolve_list(dir, DT_LNK, &links);
	strv_each(link, &links)
		add_program(search, *link, why, hops);
}

/* A directory of programs, with the installation around it. */
static void add_programs(struct search *search, const char *path, const char *why, int hops)
{
	static const char *const bin_names[] = { "bin", "sbin", "condabin", "libexec", NULL };
	const struct policy *policy = search->policy;
	auto_resolved struct resolved found = { 0 };
	auto_free char *prefix = NULL;
	const char *name;

	if (hops > HOPS_MAX || needs_no_look(path) || !discover_resolve(policy, path, &found) ||
	    !S_ISDIR(found.st.st_mode) || policy_jail_writes(policy, found.real))
		return;
	prefix = path_parent(found.real);
	name = path_base(found.real);
	if (streq(name, "shims") && !policy_jail_wrote(policy, prefix) &&
	    (has_entry(prefix, "versions") || has_entry(prefix, "installs")))
		add_prefix(search, prefix, true, why, hops);
	else if (text_matches(name, bin_names) && !add_store(search, prefix, why))
		add_prefix(search, prefix, false, why, hops);
	record(search, path, &found, why);
	if (ends_with(found.real, "/.cargo/bin"))
		add_within(search, policy->home, ".rustup", why);
	if (hops == 0 && !is_within(search, &search->found, prefix) &&
	    (found.st.st_uid == policy->uid || streq(found.real, "/usr/local/bin")))
		add_link_targets(search, found.real, why, hops);
}

/* A module file can load anything from the software tree that it belongs to. */
static void add_module_dir(struct search *search, const char *path, const char *why)
{
	static const char *const siblings[] = { "software", "apps" };
	auto_resolved struct resolved found = { 0 };
	auto_free char *root = NULL;
	const char *modules;

	if (needs_no_look(path) || !discover_resolve(search->policy, path, &found))
		return;
	root = site_root(search->policy, found.real, true);
	if (root) {
		add_path(search, root, why);
	} else if ((modules = strstr(found.real, "/module"))) {
		root = xstrndup(found.real, (size_t)(modules - found.real));
		for (size_t i = 0; root[0] && i < ARRAY_LEN(siblings); i++)
			add_within(search, root, siblings[i], why);
	}
	record(search, path, &found, why);
}

static void add_variable(struct search *search, const char *name, const char *value)
{
	auto_free char *why = NULL;
	auto_strv struct strv paths = { 0 };

	if (!strchr(value, '/') || starts_with(name, "BASH_FUNC_"))
		return;
	why = xasprintf("found in %s", name);
	strv_split(&paths, value, ":");
	strv_each(path, &paths) {
		if (streq(name, "MODULEPATH"))
			add_module_dir(search, *path, why);
		else if (text_matches(name, list_names))
			add_path(search, *path, why);
		else if (text_matches(name, root_names))
			add_prefix(search, *path, true, why, 0);
		else if (text_matches(name, program_names))
			add_program(search, *path, why, 0);
		else if (streq(name, "MAMBA_ROOT_PREFIX") && (*path)[0] == '/')
			add_children(search, *path, "envs/*", why);
	}
}

static void add_environment(struct search *search, char *const *env)
{
	const char *home = search->policy->home;
	auto_free char *local = path_join(home, ".local");
	auto_strv struct strv dirs = { 0 };

	listing_expect(local);
	for (char *const *entry = env; entry && *entry; entry++) {
		auto_free char *name = env_name(*entry);

		if ((*entry)[strlen(name)])
			add_variable(search, name, *entry + strlen(name) + 1);
	}
	strv_split(&dirs, env_get(env, "PATH"), ":");
	strv_each(dir, &dirs)
		add_programs(search, *dir, "found in PATH", 0);
	if (search->conda)
		add_children(search, home, ".conda/envs/*", "your conda environments");
	/* A venv in the project cannot be asked where its interpreter is. These are the usual
	 * places. */
	add_children(search, home, ".local/share/uv/python/*", "uv's interpreters");
	add_children(search, home, ".pyenv/versions/*", "pyenv's interpreters");
	/* No variable leads to these. */
	add_children(search, home, ".local/lib/python*", "your Python packages");
	add_children(search, home, "R/*-library", "your R packages");
}

void discover_program(struct policy *policy, const char *path, const char *why)
{
	struct search search = { .policy = policy };

	add_program(&search, path, why, 0);
	search_free(&search);
}

void discover_software(struct policy *policy, char *const *env)
{
	struct search search = { .policy = policy };

	for (size_t i = 0; policy->tools == TOOLS_FULL && i < ARRAY_LEN(site_roots); i++)
		add_path(&search, site_roots[i], "tools: full");
	if (policy->tools != TOOLS_MINIMAL) {
		add_environment(&search, env);
		add_program(&search, policy->shell, "your shell", 0);
		rules_each(rule, &policy->env.path)
			add_programs(&search, rule->value, "found in env.path", 0);
	} else if (policy->modules.n) {
		for (size_t i = 0; i < ARRAY_LEN(module_names); i++)
			if (env_get(env, module_names[i]))
				add_variable(&search, module_names[i],
					     env_get(env, module_names[i]));
	}
	search_free(&search);
}
