/* Runs outside the jail, which may have written the text. What is found in it is only reported. */
#include "plan/named_paths.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/discover.h"
#include "plan/secrets.h"
#include "plan/user_packages.h"
#include "policy/path_trust.h"

#define PATHS_MAX 256
#define HINT_PATHS_MAX 16
#define PATH_LENGTH_MAX 1024
#define SETTINGS_BYTES_MAX (1U << 20)
#define HUB_HOME ".cache/huggingface/"
#define BEFORE_WORD " \t=:(`"

/* clang-format off */
static const char *const shell_files[] = {
	".profile", ".bash_profile", ".bash_login", ".bashrc", ".bash_aliases", ".zshenv", ".zprofile",
	".zshrc", ".cshrc", ".tcshrc", ".config/fish/config.fish", ".vimrc", ".tmux.conf", NULL,
};
static const char *const shell_lines[] = {
	"*source*", ". *", "*[ \t;&]. *", "*eval *", "*PATH[= ]*", "*module use*", "*ZSH=*",
	"*NVM_DIR=*", "*shell.* hook*", "alias *=[\"'][~$/]*", NULL,
};
static const char *const git_files[] = { ".gitconfig", ".config/git/config", NULL };
static const char *const git_lines[] = { "excludes[Ff]ile*", "attributes[Ff]ile*", NULL };
static const char *const conda_lines[] = { "- *env*", "envs_dirs*", "root_prefix*", NULL };

static const char *const default_prefixes[] = {
	"miniforge3", "miniforge", "mambaforge", "miniconda3", "miniconda", "anaconda3", "anaconda",
	"micromamba", "conda", "spack",
};
/* clang-format on */

static bool starts_word(const char *line, const char *at)
{
	if (at > line && (at[-1] == '"' || at[-1] == '\''))
		at--;
	return at == line || strchr(BEFORE_WORD, at[-1]);
}

static size_t home_prefix(const char *at)
{
	static const char *const spellings[] = { "~/", "$HOME/", "${HOME}/", "$HOME\"/",
						 "${HOME}\"/" };

	for (size_t i = 0; i < ARRAY_LEN(spellings); i++)
		if (starts_with(at, spellings[i]))
			return strlen(spellings[i]) - 1;
	return 0;
}

static bool is_name_byte(char byte)
{
	return isalnum((unsigned char)byte) || (byte & 0x80) || (byte && strchr("._-+@", byte));
}

static void scan_line(const char *line, const char *home, struct strv *paths)
{
	for (const char *at = line; *at && paths->n < PATHS_MAX; at++) {
		const char *start = at + home_prefix(at), *end = start;
		auto_free char *path = NULL;

		if (*start != '/' || !is_name_byte(start[1]) || !starts_word(line, at))
			continue;
		while (*end == '/' || is_name_byte(*end))
			end++;
		path = xasprintf("%s%.*s", start == at ? "" : home, (int)(end - start), start);
		/* The last name goes on with a variable or a pattern. */
		if (*end && strchr("$*?{[%", *end))
			*strrchr(path, '/') = '\0';
		at = end - 1;
		if (!path[0] || strlen(path) > PATH_LENGTH_MAX)
			continue;
		str_replace(&path, path_clean(path));
		if (!strv_has(paths, path))
			strv_take(paths, take_ptr(&path));
	}
}

static void scan(const char *text, const char *const *wanted, const char *home, struct strv *paths)
{
	auto_strv struct strv lines = { 0 };

	strv_split(&lines, text, "\r\n");
	strv_each(each, &lines) {
		const char *line = *each + strspn(*each, " \t");

		if (line[0] != '#' && (!wanted || text_matches(line, wanted)))
			scan_line(line, home, paths);
	}
}

void named_paths_scan(const char *text, const char *home, struct strv *paths)
{
	scan(text, NULL, home, paths);
}

static const char *const *lines_of(const char *name)
{
	if (text_matches(name, shell_files))
		return shell_lines;
	if (text_matches(name, git_files))
		return git_lines;
	return streq(name, ".condarc") ? conda_lines : NULL;
}

bool named_paths_reads(const char *name)
{
	return lines_of(name);
}

void named_paths_in_settings(const char *name, const char *text, const char *home,
			     struct strv *paths)
{
	if (lines_of(name))
		scan(text, lines_of(name), home, paths);
}

bool is_installation(const char *path)
{
	static const char *const marks[] = { "conda-meta", "pyvenv.cfg", "share/spack" };
	struct stat st;

	for (size_t i = 0; i < ARRAY_LEN(marks); i++) {
		auto_free char *mark = path_join(path, marks[i]);

		if (resolve_lstat(mark, &st) == 0)
			return true;
	}
	return false;
}

/* At this layer, a rule that names the store itself still shows it. */
static void hide_store(struct policy *policy, const char *place, const char *name)
{
	auto_free char *path = path_join(place, name);
	auto_resolved struct resolved found = { 0 };
	bool exists = resolve_path(path, &found) == 0;
	const char *real = exists ? found.real : path;

	/* A jail that closes the way to it must not find it open later: draft_hide() refuses. */
	if ((exists || found.closed) && !path_within(real, policy->real_project) &&
	    !path_within(policy->real_project, real))
		policy_hide(policy, real, LAYER_DEFAULT, "holds a credential");
}

static void hide_stores(struct policy *policy, const char *place, const char *usual)
{
	for (const char *const *store = secret_stores; *store; store++)
		if (starts_with(*store, usual))
			hide_store(policy, place, *store + strlen(usual));
}

/* Quotas drive these out of the home, and into trees that get mapped. */
static void hide_moved_stores(struct policy *policy, char *const *env)
{
	static const char *const moved[][2] = {
		{ "HF_HOME", HUB_HOME },
		{ "XDG_CACHE_HOME", ".cache/" },
		{ "XDG_CONFIG_HOME", ".config/" },
		{ "XDG_DATA_HOME", ".local/share/" },
	};
	const struct rules *lists[] = { &policy->fs.ro, &policy->fs.rw };

	for (size_t i = 0; i < ARRAY_LEN(moved); i++) {
		auto_free char *usual = path_join(policy->home, moved[i][1]);
		const char *place = env_get(env, moved[i][0]);

		usual[strlen(usual) - 1] = '\0';
		if (place && place[0] == '/' && !streq(place, usual))
			hide_stores(policy, place, moved[i][1]);
	}
	/* A grant outlasts the variable that led to it. */
	for (size_t i = 0; i < ARRAY_LEN(lists); i++)
		rules_each(rule, lists[i]) {
			auto_free char *hub = path_join(rule_path(rule), "hub");
			struct stat st;

			if (rule->layer == LAYER_GRANT && rule->real &&
			    resolve_lstat(hub, &st) == 0)
				hide_stores(policy, rule->real, HUB_HOME);
		}
}

/* A private channel's or mirror's token, a variable kept for activation, or a signing key. */
static bool holds_credential(const char *prefix)
{
	static const char *const files[] = {
		".condarc",
		"condarc",
		".mambarc",
		"conda-meta/state",
		"etc/spack/mirrors.yaml",
		"etc/spack/site/mirrors.yaml",
	};
	static const char *const marks[] = { "*/t/*", "*access_pair*", "*access_token*", NULL };
	auto_free char *keys = path_join(prefix, "opt/spack/gpg/private-keys-v1.d");
	auto_strv struct strv found = { 0 };

	for (size_t i = 0; i < ARRAY_LEN(files); i++) {
		auto_free char *path = path_join(prefix, files[i]);
		auto_strv struct strv words = { 0 };
		auto_buf struct buf text = { 0 };

		if (resolve_read(path, &text, SETTINGS_BYTES_MAX) < 0)
			continue;
		if (secret_value(buf_str(&text)) || text_matches(buf_str(&text), marks))
			return true;
		strv_split(&words, ends_with(path, "/state") ? buf_str(&text) : "", "\"");
		strv_each(word, &words)
			if (secret_name(*word))
				return true;
	}
	return resolve_list(keys, DT_REG, &found) == 0 && found.n;
}

void named_paths_discover(struct policy *policy, char *const *env)
{
	auto_strv struct strv usual = { 0 };

	hide_moved_stores(policy, env);
	for (size_t i = 0; policy->tools != TOOLS_MINIMAL && i < ARRAY_LEN(default_prefixes); i++) {
		auto_free char *path = path_join(policy->home, default_prefixes[i]);
		auto_free char *probe = path_join(policy->real_home, default_prefixes[i]);
		auto_resolved struct resolved found = { 0 };

		if (listing_lacks(probe) || !discover_resolve(policy, path, &found) ||
		    policy_jail_wrote(policy, found.real) || holds_credential(found.real))
			continue;
		if (is_installation(found.real))
			strv_pushf(&usual, "CONDA_PREFIX=%s", path);
		else if (streq(default_prefixes[i], "micromamba"))
			strv_pushf(&usual, "MAMBA_ROOT_PREFIX=%s", path);
	}
	if (usual.n) {
		size_t known = policy->fs.ro.n;

		discover_software(policy, usual.v);
		for (; known < policy->fs.ro.n; known++)
			str_replace(&policy->fs.ro.v[known].origin,
				    xstrdup("an installation in your home"));
	}
}

static bool shows(const struct plan *plan, const char *path)
{
	return plan_shows_host(plan_mount_at(plan, path)) || user_packages_mount(plan, path);
}

static bool jail_has(const char *path, const void *context)
{
	const struct plan *plan = context;

	for (size_t i = 0; i < plan->mount_count; i++)
		if (plan->mounts[i].kind == MOUNT_SYMLINK && streq(plan->mounts[i].dest, path))
			return true;
	return shows(plan, path);
}

bool plan_leads_to_host(const struct plan *plan, const char *path)
{
	auto_link_walk struct link_walk walk = { .may_look_up = jail_has, .context = plan };

	return link_walk(&walk, path) == 0 && shows(plan, walk.real);
}

static bool is_lacked(const struct plan *plan, const char *path)
{
	const struct plan_mount *mount = plan_mount_at(plan, path);
	auto_free char *kept = NULL;
	struct stat st;

	if (!mount)
		return strchr(path + 1, '/') && !plan_leads_to_host(plan, path);
	if (!plan_is_private_home(plan, mount) || shows(plan, path))
		return false;
	kept = xasprintf("%s%s", mount->source, path + strlen(mount->dest));
	return resolve_exact(kept, &st) < 0 && errno == ENOENT;
}

void named_paths_hint(struct buf *out, const struct plan *plan, const char *script,
		      const char *home)
{
	auto_strv struct strv paths = { 0 };

	named_paths_scan(script, home, &paths);
	for (size_t i = 0; i < paths.n && i < HINT_PATHS_MAX; i++) {
		if (!is_lacked(plan, paths.v[i]))
			continue;
		buf_add_str(out, "; the script names ");
		text_escape(out, paths.v[i]);
		buf_add_str(out, ", which the jail lacks (outside, try sjail --explain on it)");
		return;
	}
}
