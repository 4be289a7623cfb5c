#include "policy/reference.h"

#include "base/mem.h"
#include "base/text.h"
#include "policy/keys.h"
#include "policy/merge.h"

/* In JSON. */
static char *default_text(const struct key *key)
{
	auto_policy struct policy defaults = { 0 };
	auto_free char *text = NULL;

	if (key->type == KEY_MAP)
		return xstrdup("{}");
	if (!key_is_scalar(key))
		return xstrdup("[]");
	policy_init(&defaults);
	text = policy_value_text(&defaults, key->name);
	return key->type == KEY_CHOICE ? xasprintf("\"%s\"", text) : take_ptr(&text);
}

static char *type_text(const struct key *key)
{
	if (key->type == KEY_CHOICE)
		return key_choices_text(key);
	if (key->type == KEY_BOOL)
		return xstrdup("true or false");
	if (key->type == KEY_NUMBER)
		return xstrdup("number or null");
	if (key->type == KEY_TEXT)
		return xstrdup(key->flags & KEY_PATH ? "path or null" : "string or null");
	if (key->type == KEY_MAP)
		return xstrdup("object of strings");
	if (key->type == KEY_OBJECTS)
		return xstrdup("objects");
	return xstrdup(key->flags & KEY_PATH ? "paths" :
		       key->flags & KEY_HOST ? "hosts" :
					       "strings");
}

static const char *section_of(const struct key *key)
{
	return key->flags & KEY_ENFORCE ? "enforce." : "";
}

void reference_markdown(struct buf *out)
{
	buf_add_str(out,
		    "\n| Key | Value | Default | Project | Meaning |\n|---|---|---|---|---|\n");
	keys_each(key) {
		auto_free char *type = NULL, *value = NULL;

		if (key->flags & KEY_INTERNAL)
			continue;
		type = type_text(key);
		value = default_text(key);
		buf_addf(out, "| `%s%s` | %s | ", section_of(key), key->name, type);
		if (key_is_scalar(key))
			buf_addf(out, "`%s` ", value);
		buf_addf(out, "| %s| %s |\n", key->flags & KEY_PROJECT ? "yes " : "", key->doc);
	}
	buf_add_char(out, '\n');
}
