/* ~ and $VAR in paths. */
#include <ctype.h>
#include <pwd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/merge.h"

static size_t name_length(const char *text)
{
	size_t length = 0;

	while (isalnum((unsigned char)text[length]) || text[length] == '_')
		length++;
	return isdigit((unsigned char)text[0]) ? 0 : length;
}

/* The user could steer an enforced rule with a variable, and a project's rule could leak one. */
static bool reads_environment(const struct merge *merge)
{
	return merge->layer != LAYER_ENFORCE && merge->layer != LAYER_PROJECT;
}

static const char *home(const struct merge *merge)
{
	return merge->layer == LAYER_ENFORCE ? merge->context->account_home : merge->context->home;
}

static int add_variable(const struct merge *merge, const char *name, const char *fallback,
			struct buf *out, struct err *err)
{
	const char *value;

	if (streq(name, "HOME")) {
		value = home(merge);
	} else if (streq(name, "USER")) {
		value = merge->context->user;
	} else if (streq(name, "SJAIL_PROJECT")) {
		value = merge->context->project;
	} else if (reads_environment(merge)) {
		value = merge->check_only ? "/unknown" : env_get(merge->env, name);
	} else {
		err_set(err, "$%s cannot be used here", name);
		return err_remedy(err,
				  "write the path out; only ~, $HOME, $USER and $SJAIL_PROJECT are "
				  "expanded");
	}
	if (value && *value) {
		buf_add_str(out, value);
	} else if (!fallback) {
		err_set(err, "$%s is not set", name);
		return err_remedy(err, "set it, or give a default: ${%s:-/some/path}", name);
	} else if (!out->len && (streq(fallback, "~") || starts_with(fallback, "~/"))) {
		buf_addf(out, "%s%s", home(merge), fallback + 1);
	} else {
		buf_add_str(out, fallback);
	}
	return 0;
}

/* Expands what starts with the $ at *@text, and steps over it. */
static int expand_dollar(const struct merge *merge, const char **text, struct buf *out,
			 struct err *err)
{
	const char *at = *text + 1, *close;
	bool braced = *at == '{';
	size_t length = name_length(at + braced);
	auto_free char *name = xstrndup(at + braced, length);
	auto_free char *fallback = NULL;

	if (!braced && !length) {
		buf_add_char(out, '$');
		*text = at + (*at == '$');
		return 0;
	}
	at += braced + length;
	if (braced) {
		close = at + strcspn(at, "$}");
		if (!length || *close != '}' || (close != at && !starts_with(at, ":-"))) {
			err_set(err, "cannot expand %s", *text);
			return err_remedy(
				err,
				"write $NAME, ${NAME} or ${NAME:-default}; $$ is a dollar sign");
		}
		if (close != at)
			fallback = xstrndup(at + 2, (size_t)(close - at - 2));
		at = close + 1;
	}
	*text = at;
	return add_variable(merge, name, fallback, out, err);
}

static int expand_tilde(const struct merge *merge, const char **text, struct buf *out,
			struct err *err)
{
	auto_free char *user = xstrndup(*text + 1, strcspn(*text + 1, "/"));
	const struct passwd *account;

	*text += 1 + strlen(user);
	if (!*user) {
		buf_add_str(out, home(merge));
		return 0;
	}
	account = merge->layer == LAYER_PROJECT ? NULL : getpwnam(user);
	if (!account) {
		err_set(err, "cannot expand ~%s", user);
		return err_remedy(err, "write ~/%s for a directory in your home, or the whole path",
				  user);
	}
	buf_add_str(out, account->pw_dir);
	return 0;
}

char *merge_expand_path(const struct merge *merge, const char *text, struct err *err)
{
	auto_buf struct buf out = { 0 };

	if (*text == '~' && expand_tilde(merge, &text, &out, err) < 0)
		return NULL;
	while (*text) {
		/* The shell has dealt with the variables in a flag. */
		if (*text != '$' || merge->layer == LAYER_FLAG)
			buf_add_char(&out, *text++);
		else if (expand_dollar(merge, &text, &out, err) < 0)
			return NULL;
	}
	if (!out.len || out.len >= CONFIG_VALUE_MAX) {
		err_set(err, "the path is %s", out.len ? "too long" : "empty");
		return NULL;
	}
	if (out.data[0] != '/' && !merge->base) {
		err_set(err, "\"%s\" is not an absolute path", out.data);
		err_remedy(err, "start it with / or ~/");
		return NULL;
	}
	return path_join(merge->base ? merge->base : "/", out.data);
}
