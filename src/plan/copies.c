#include "plan/copies.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/discover.h"
#include "plan/draft.h"
#include "plan/gitconfig.h"
#include "plan/secrets.h"
#include "policy/path_trust.h"
#include "policy/profile.h"

#define INCLUDES_MAX 16

/* clang-format off */
static const char *const dotfiles[] = {
	".profile", ".bash_profile", ".bash_login", ".bashrc", ".bash_aliases", ".zshenv", ".zprofile",
	".zshrc", ".cshrc", ".tcshrc", ".config/fish/config.fish", ".inputrc", ".dircolors",
	".tmux.conf", ".screenrc", ".vimrc", ".config/nvim/init.vim", ".config/nvim/init.lua",
	".emacs", ".nanorc", ".editorconfig", ".modulerc", ".condarc", ".gitconfig",
	".config/git/config", ".config/git/ignore", ".config/git/attributes", ".gitattributes",
	".gitattributes_global", ".gitignore_global", ".config/jj/config.toml",
};

static const char *const git_configs[] = { ".gitconfig", ".config/git/config", NULL };
/* clang-format on */

void copies_discover(struct policy *policy)
{
	for (size_t i = 0; i < ARRAY_LEN(dotfiles); i++) {
		auto_free char *path = path_join(policy->real_home, dotfiles[i]);
		auto_resolved struct resolved found = { 0 };

		if (discover_resolve(policy, path, &found) && S_ISREG(found.st.st_mode) &&
		    found.st.st_size <= COPY_BYTES_MAX)
			policy_add_found(&policy->fs.copy, path, found.real, "a copy of your own");
	}
}

static bool profile_lists(const struct policy *policy, const char *key, const char *path)
{
	struct json_object *item;

	for (size_t i = 0; (item = profile_item(policy->agent.section, key, i)); i++) {
		auto_free char *source =
			profile_source(policy, json_as_str(item) ?: json_get_str(item, "path"));

		if (streq(source, path))
			return true;
	}
	return false;
}

bool copy_is_agents(const struct policy *policy, const struct rule *rule)
{
	return rule->layer == LAYER_PROFILE && (profile_lists(policy, "settings", rule->value) ||
						profile_lists(policy, "instructions", rule->value));
}

const char *copy_place(const struct policy *policy, const struct rule *rule)
{
	const char *home =
		path_within(rule->value, policy->real_home) ? policy->real_home : policy->home;

	if (!rule->real || !path_within(rule->value, home) || streq(rule->value, home) ||
	    copy_is_agents(policy, rule))
		return NULL;
	return rule->value + strlen(home) + 1;
}

const char *copy_name(const struct policy *policy, const struct rule *rule)
{
	rules_each(hide, &policy->fs.hide)
		if (rule->real && (rule_holds(hide, rule->value) || rule_holds(hide, rule->real)))
			return NULL;
	return copy_place(policy, rule);
}

/* A channel's URL can hold a token, as /t/TOKEN/ or as a password. */
static void write_safe_condarc(struct buf *out, char *text)
{
	char *line;

	while ((line = strsep(&text, "\n")))
		if (!secret_value(line) && !strstr(line, "/t/") && (text || line[0]))
			buf_addf(out, "%s\n", line);
}

/* Of an included file only the filters come, since git must not go on without them. */
static void add_included_filters(const struct policy *policy, const char *file,
				 struct gitconfig *config, int *budget)
{
	auto_gitconfig struct gitconfig included = { 0 };
	auto_resolved struct resolved found = { 0 };
	auto_buf struct buf text = { 0 };

	if ((*budget)-- <= 0 || !discover_resolve(policy, file, &found) ||
	    resolve_read(found.real, &text, GITCONFIG_MAX) < 0)
		return;
	gitconfig_parse(&included, buf_str(&text));
	for (size_t i = 0; i < included.n; i++) {
		auto_free char *path = gitconfig_included(&included.v[i], file, policy->real_home);

		if (path)
			add_included_filters(policy, path, config, budget);
		if (!streq(included.v[i].section, "filter"))
			continue;
		*ARRAY_PUSH(config->v, config->n) = included.v[i];
		included.v[i] = (struct git_setting){ 0 };
	}
}

static void write_safe_git(struct buf *out, const struct policy *policy, const char *file,
			   const char *text)
{
	auto_gitconfig struct gitconfig config = { 0 };
	int budget = INCLUDES_MAX;

	gitconfig_parse(&config, text);
	for (size_t i = 0, own = config.n; i < own; i++) {
		auto_free char *path = gitconfig_included(&config.v[i], file, policy->real_home);

		if (path)
			add_included_filters(policy, path, &config, &budget);
	}
	gitconfig_write_safe(out, &config);
}

int copy_read(const struct policy *policy, const struct rule *rule, struct buf *out)
{
	const char *name = copy_name(policy, rule);
	auto_buf struct buf text = { 0 };

	if (resolve_read(rule->real, &text, COPY_BYTES_MAX) < 0)
		return -1;
	if (text_matches(name, git_configs)) {
		write_safe_git(out, policy, rule->value, buf_str(&text));
	} else if (streq(name, ".condarc")) {
		write_safe_condarc(out, text.data);
	} else {
		buf_add(out, buf_str(&text), text.len);
	}
	return 0;
}

static bool has_setting(const struct gitconfig *config, const struct git_setting *wanted)
{
	for (size_t i = 0; i < config->n; i++)
		if (gitconfig_is(&config->v[i], wanted->section, wanted->key) &&
		    streq(config->v[i].subsection ?: "", wanted->subsection ?: ""))
			return true;
	return false;
}

bool copy_lacks_filters(const struct policy *policy, const struct rule *rule, int dir)
{
	const char *name = copy_name(policy, rule);
	auto_gitconfig struct gitconfig fresh = { 0 };
	auto_gitconfig struct gitconfig old = { 0 };
	auto_buf struct buf text = { 0 };
	auto_fd int fd = -1;

	if (!text_matches(name, git_configs) || copy_read(policy, rule, &text) < 0)
		return false;
	gitconfig_parse(&fresh, buf_str(&text));
	for (size_t i = 0; i < fresh.n; i++) {
		if (!streq(fresh.v[i].section, "filter"))
			continue;
		if (fd < 0) {
			fd = file_open_nolinks(dir, path_base(name), O_RDONLY | O_NONBLOCK, 0);
			buf_free(&text);
			(void)buf_read_all(&text, fd, GITCONFIG_MAX);
			gitconfig_parse(&old, buf_str(&text));
		}
		if (!has_setting(&old, &fresh.v[i]))
			return true;
	}
	return false;
}

/* Where the copy called @name goes if a step has to make it, or NULL. */
static char *copy_dest(const struct draft *draft, const struct rule *rule, const char *name)
{
	const char *home = draft->policy->real_home;
	auto_free char *dest = path_join(home, name);
	const struct plan_mount *place = plan_mount_at(draft->plan, dest);

	if (place && place->kind == MOUNT_TMPFS && streq(place->dest, home))
		return take_ptr(&dest);
	/* In the real home, git's config is hidden; the filtered one takes its place. */
	place = plan_mount_at(draft->plan, rule->real);
	if (text_matches(name, git_configs) && place && place->kind == MOUNT_HIDE &&
	    place->layer == LAYER_DEFAULT && streq(place->dest, rule->real))
		return xstrdup(rule->real);
	return NULL;
}

void draft_home_copies(struct draft *draft)
{
	rules_each(rule, &draft->policy->fs.copy) {
		const char *name = copy_name(draft->policy, rule);
		auto_free char *dest = name ? copy_dest(draft, rule, name) : NULL;
		auto_buf struct buf data = { 0 };
		bool writable = dest && plan_can_write(draft->plan, dest);
		struct plan_mount *file;

		if (!dest || copy_read(draft->policy, rule, &data) < 0)
			continue;
		file = draft_put(draft, MOUNT_FILE, dest, rule->origin);
		file->flags = writable ? MOUNT_WRITABLE : 0;
		file->mode = 0600;
		file->layer = rule->layer;
		buf_add(&file->data, buf_str(&data), data.len);
	}
}
