#include "plan/own_addresses.h"

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/discover.h"
#include "plan/gitconfig.h"
#include "policy/keys.h"

#define ADDRESS_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._+-@"

static void add(struct policy *policy, const char *word, const char *file)
{
	if (word[0] != '-' && strchr(word, '@') && !word[strspn(word, ADDRESS_BYTES)] &&
	    !rules_have(&policy->slurm.mail, word))
		rules_add(&policy->slurm.mail, word, LAYER_AUTO, file);
}

static bool read_own(const struct policy *policy, const char *name, struct buf *text)
{
	auto_free char *path = path_join(policy->real_home, name);
	auto_resolved struct resolved found = { 0 };

	return discover_resolve(policy, path, &found) && !policy_jail_wrote(policy, found.real) &&
	       resolve_read(found.real, text, GITCONFIG_MAX) == 0;
}

static void read_git_config(struct policy *policy, const char *name)
{
	auto_gitconfig struct gitconfig config = { 0 };
	auto_buf struct buf text = { 0 };

	if (read_own(policy, name, &text))
		gitconfig_parse(&config, buf_str(&text));
	for (size_t i = 0; i < config.n; i++)
		if (gitconfig_is(&config.v[i], "user", "email"))
			add(policy, config.v[i].value, name);
}

/* A line that is a comment, or that pipes mail to a program, names none of the user's. */
static void read_forward(struct policy *policy)
{
	auto_strv struct strv lines = { 0 }, words = { 0 };
	auto_buf struct buf text = { 0 };

	if (read_own(policy, ".forward", &text))
		strv_split(&lines, buf_str(&text), "\r\n");
	strv_each(line, &lines)
		if (!strpbrk(*line, "#|"))
			strv_split(&words, *line, ", \t\"<>");
	strv_each(word, &words)
		add(policy, *word, ".forward");
}

void own_addresses_discover(struct policy *policy)
{
	if (!policy->slurm.enabled)
		return;
	read_git_config(policy, ".gitconfig");
	read_git_config(policy, ".config/git/config");
	read_forward(policy);
}
