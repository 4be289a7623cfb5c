#include "plan/gitconfig.h"

#include <ctype.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/strv.h"
#include "base/text.h"
#include "plan/secrets.h"

/* clang-format off */
/* An allow-list, since any tool can keep a token in a section of its own. */
static const char *const safe_keys[] = {
	"user.name", "user.email", "user.useconfigonly", "author.*", "committer.*",
	"init.defaultbranch", "core.editor", "core.pager", "core.autocrlf", "core.safecrlf",
	"core.eol", "core.whitespace", "core.quotepath", "core.excludesfile", "core.abbrev",
	"core.commentchar", "core.sharedrepository", "core.filemode", "core.preloadindex",
	"advice.*", "color.*", "column.*", "pull.*", "rebase.*", "rerere.*", "status.*", "grep.*",
	"log.date", "log.decorate", "log.follow", "format.pretty", "pretty.*", "help.autocorrect",
	"push.default", "push.autosetupremote", "push.followtags", "fetch.prune", "fetch.prunetags",
	"merge.conflictstyle", "merge.ff", "merge.log", "diff.algorithm", "diff.renames",
	"diff.colormoved", "diff.mnemonicprefix", "diff.submodule", "commit.verbose", "branch.sort",
	"branch.autosetuprebase", "tag.sort", "submodule.recurse", "safe.directory", "gc.auto",
	"pack.*", "filter.required", "core.attributesfile", NULL,
};
/* clang-format on */

void gitconfig_free(struct gitconfig *config)
{
	for (size_t i = 0; i < config->n; i++) {
		free(config->v[i].section);
		free(config->v[i].subsection);
		free(config->v[i].key);
		free(config->v[i].value);
	}
	free(config->v);
	*config = (struct gitconfig){ 0 };
}

static char *take_name(const char **at, const char *also)
{
	struct buf name = { 0 };

	for (; **at && (isalnum((unsigned char)**at) || strchr(also, **at)); (*at)++)
		if (name.len < GITCONFIG_NAME_MAX)
			buf_add_char(&name, (char)tolower((unsigned char)**at));
	return buf_take(&name);
}

/* [section], [section "subsection"] or the old [section.subsection], after the bracket. */
static bool take_header(const char **at, char **section, char **subsection)
{
	auto_buf struct buf quoted = { 0 };
	char *dot;

	str_replace(section, take_name(at, "-."));
	dot = strchr(*section, '.');
	str_replace(subsection, dot ? xstrdup(dot + 1) : NULL);
	if (dot)
		*dot = '\0';
	*at += strspn(*at, " \t");
	if (**at == '"') {
		for ((*at)++; **at != '"'; (*at)++) {
			if (**at == '\\')
				(*at)++;
			if (!**at || **at == '\n')
				return false;
			if (quoted.len < GITCONFIG_NAME_MAX)
				buf_add_char(&quoted, **at);
		}
		(*at)++;
		str_replace(subsection, buf_take(&quoted));
	}
	return (*section)[0] && *(*at)++ == ']';
}

static bool take_escape(const char **at, struct buf *value)
{
	static const char letters[] = "ntb\"\\", meanings[] = "\n\t\b\"\\";
	const char *letter;

	if (starts_with(*at, "\r\n"))
		(*at)++;
	letter = **at ? strchr(letters, **at) : NULL;
	if (letter)
		buf_add_char(value, meanings[letter - letters]);
	return letter || **at == '\n';
}

static char *take_value(const char **at)
{
	auto_buf struct buf value = { 0 };
	bool quoted = false;
	size_t kept = 0;

	for (*at += strspn(*at, " \t"); **at && **at != '\n'; (*at)++) {
		char byte = **at;

		if (!quoted && (byte == '#' || byte == ';'))
			break;
		if (byte == '"') {
			quoted = !quoted;
		} else if (byte == '\\') {
			(*at)++;
			if (!take_escape(at, &value))
				return NULL;
		} else {
			buf_add_char(&value, byte);
		}
		if (quoted || !isspace((unsigned char)byte))
			kept = value.len;
	}
	return quoted ? NULL : xstrndup(buf_str(&value), kept);
}

static bool take_setting(const char **at, struct gitconfig *config, const char *section,
			 const char *subsection)
{
	auto_free char *key = take_name(at, "-");
	char *value = NULL;

	if (!section || !key[0])
		return false;
	*at += strspn(*at, " \t\r");
	if (**at == '=') {
		(*at)++;
		value = take_value(at);
	} else if (!**at || strchr("\n#;", **at)) {
		value = xstrdup("true");
	}
	if (value)
		*ARRAY_PUSH(config->v, config->n) =
			(struct git_setting){ xstrdup(section), xstrdup(subsection), take_ptr(&key),
					      value };
	return value != NULL;
}

void gitconfig_parse(struct gitconfig *config, const char *text)
{
	const char *at = starts_with(text, "\xef\xbb\xbf") ? text + 3 : text;
	auto_free char *section = NULL;
	auto_free char *subsection = NULL;

	while (*(at += strspn(at, " \t\r\n"))) {
		if (*at == '#' || *at == ';') {
			at += strcspn(at, "\n");
		} else if (*at == '[') {
			at++;
			if (!take_header(&at, &section, &subsection))
				return;
		} else if (!take_setting(&at, config, section, subsection)) {
			return;
		}
	}
}

bool gitconfig_is(const struct git_setting *setting, const char *section, const char *key)
{
	return streq(setting->section, section) && streq(setting->key, key);
}

char *gitconfig_included(const struct git_setting *setting, const char *file, const char *home)
{
	auto_free char *dir = NULL;

	if (!gitconfig_is(setting, "include", "path") &&
	    !gitconfig_is(setting, "includeif", "path"))
		return NULL;
	if (starts_with(setting->value, "~/"))
		return path_join(home, setting->value + 2);
	dir = path_parent(file);
	return path_join(dir, setting->value);
}

char *gitconfig_name(const struct git_setting *setting)
{
	return xasprintf("%s.%s%s%s", setting->section, setting->subsection ?: "",
			 setting->subsection ? "." : "", setting->key);
}

static bool is_bare_url(const char *url)
{
	auto_strv struct strv parts = { 0 };

	strv_split(&parts, url, "/");
	strv_each(part, &parts)
		if (strpbrk(*part, "@?") || secret_value(*part))
			return false;
	return true;
}

static bool is_safe(const struct git_setting *setting)
{
	auto_free char *name = xasprintf("%s.%s", setting->section, setting->key);
	const char *subsection = setting->subsection ? setting->subsection : "";

	/* What marks a name as a secret may have been cut off. */
	if (strlen(subsection) >= GITCONFIG_NAME_MAX || secret_value(setting->value) ||
	    secret_value(subsection))
		return false;
	/* A rewrite to a mirror is of use; one that adds a user or a query may add a token. */
	if (streq(name, "url.insteadof"))
		return is_bare_url(subsection) && is_bare_url(setting->value);
	return text_matches(name, safe_keys);
}

static void write_quoted(struct buf *out, const char *text)
{
	buf_add_char(out, '"');
	for (; *text; text++) {
		if (strchr("\"\\\n", *text))
			buf_add_char(out, '\\');
		buf_add(out, *text == '\n' ? "n" : text, 1);
	}
	buf_add_char(out, '"');
}

static void write_setting(struct buf *out, const struct git_setting *setting, const char *value)
{
	buf_addf(out, "[%s", setting->section);
	if (setting->subsection) {
		buf_add_char(out, ' ');
		write_quoted(out, setting->subsection);
	}
	buf_addf(out, "]\n\t%s = ", setting->key);
	write_quoted(out, value);
	buf_add_char(out, '\n');
}

void gitconfig_write_list(struct buf *out, struct json_object *settings)
{
	json_object_object_foreach(settings, name, values) {
		auto_free char *section = xstrdup(name);
		char *first = strchr(section, '.'), *last = strrchr(section, '.');

		if (!first)
			continue;
		*first = *last = '\0';
		for (size_t i = 0; i < json_object_array_length(values); i++)
			write_setting(out,
				      &(struct git_setting){ section,
							     first < last ? first + 1 : NULL,
							     last + 1, NULL },
				      json_as_str(json_object_array_get_idx(values, i)));
	}
}

/* Git goes on without a filter that fails, so the shell that runs it ends git. */
static char *stop_git(const char *cause, const char *remedy)
{
	return xasprintf("{ echo 'git: sjail: %s' >&2; echo '  fix: %s' >&2; kill $PPID; exit 1; }",
			 cause, remedy);
}

static bool holds_secret(const char *command)
{
	static const char *const hints[] = { "*token*", "*secret*", "*passw*", "*key*", NULL };
	auto_free char *lower = xstrdup(command);
	auto_strv struct strv words = { 0 };

	for (char *c = lower; *c; c++)
		*c = (char)tolower((unsigned char)*c);
	strv_split(&words, command, " \t\n='\"");
	strv_each(word, &words)
		if (secret_value(*word))
			return true;
	return secret_value(command) || text_matches(lower, hints);
}

static void write_filter(struct buf *out, const struct git_setting *setting)
{
	const char *command = setting->value;
	auto_free char *program = xstrndup(command, strcspn(command, " \t"));
	auto_free char *stop = NULL;
	auto_buf struct buf checked = { 0 };

	if (holds_secret(command)) {
		stop = stop_git("this filter was left out, since its command may hold a secret",
				"move the secret into a script, and name that in ~/.gitconfig");
		write_setting(out, setting, stop);
	} else if (streq(program, "git-lfs") || streq(program, "command") || !program[0]) {
		/* git-lfs knows its own by their text. */
		write_setting(out, setting, command);
	} else {
		stop = stop_git("the program of this filter is not in the jail",
				"start sjail with it on PATH, or with --ro and its directory");
		if (!strpbrk(program, "=\\\"'(){}<>|&;`$#%\n"))
			buf_addf(&checked, "command -v %s >/dev/null || %s; ", program, stop);
		buf_addf(&checked, "%s", command);
		write_setting(out, setting, buf_str(&checked));
	}
}

void gitconfig_write_safe(struct buf *out, const struct gitconfig *config)
{
	buf_add_str(out, "# Copied by sjail, without the settings that could hold secrets.\n");
	for (size_t i = 0; i < config->n; i++) {
		const struct git_setting *setting = &config->v[i];

		if (is_safe(setting))
			write_setting(out, setting, setting->value);
		else if (gitconfig_is(setting, "filter", "clean") ||
			 gitconfig_is(setting, "filter", "smudge") ||
			 gitconfig_is(setting, "filter", "process"))
			write_filter(out, setting);
	}
}
