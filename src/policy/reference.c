#include "policy/reference.h"

#include "base/mem.h"
#include "base/text.h"
#include "policy/keys.h"
#include "policy/merge.h"

#define EXAMPLE_WIDTH 90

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

static void add_comment(struct buf *out, size_t depth, const char *text)
{
	auto_strv struct strv words = { 0 };

	strv_split(&words, text, " ");
	for (size_t i = 0; i < words.n;) {
		size_t start = out->len;

		buf_addf(out, "%*s//", (int)(2 * depth), "");
		do
			buf_addf(out, " %s", words.v[i++]);
		while (i < words.n && out->len - start + strlen(words.v[i]) < EXAMPLE_WIDTH);
		buf_add_char(out, '\n');
	}
}

/* Closes and opens objects until @open, the sections that we are in, is @wanted. */
static void enter_section(struct buf *out, struct strv *open, const struct strv *wanted)
{
	size_t common = 0;

	while (common < open->n && common < wanted->n && streq(open->v[common], wanted->v[common]))
		common++;
	while (open->n > common) {
		buf_addf(out, "%*s},\n", (int)(2 * open->n), "");
		strv_remove(open, open->n - 1);
	}
	while (open->n < wanted->n) {
		strv_push(open, wanted->v[open->n]);
		buf_addf(out, "\n%*s\"%s\": {\n", (int)(2 * open->n), "", open->v[open->n - 1]);
	}
}

void reference_example(struct buf *out)
{
	auto_strv struct strv open = { 0 };
	const struct strv top = { 0 };

	buf_addf(out,
		 "// Your settings for sjail; sjail.json(5) has the details. To change one, remove "
		 "the //\n"
		 "// before its line, which shows the default. Paths may use ~ and $VAR.\n"
		 "// `sjail --check-config FILE` checks this file.\n"
		 "{\n  \"version\": %d,\n",
		 CONFIG_VERSION);
	keys_each(key) {
		auto_strv struct strv parts = { 0 };
		auto_free char *word = NULL, *value = NULL, *choices = NULL, *doc = NULL;

		if (key->flags & (KEY_INTERNAL | KEY_ENFORCE))
			continue;
		strv_split(&parts, key->name, ".");
		word = xstrdup(parts.v[parts.n - 1]);
		strv_remove(&parts, parts.n - 1);
		enter_section(out, &open, &parts);
		value = default_text(key);
		choices = key->choices ? key_choices_text(key) : NULL;
		doc = choices ? xasprintf("%s One of %s.", key->doc, choices) : xstrdup(key->doc);
		if (!ends_with(buf_str(out), "{\n"))
			buf_add_char(out, '\n');
		add_comment(out, open.n + 1, doc);
		buf_addf(out, "%*s// \"%s\": %s,\n", (int)(2 * open.n + 2), "", word, value);
	}
	enter_section(out, &open, &top);
	buf_add_str(out,
		    "\n  \"projects\": {\n"
		    "    // Any of the above, for the projects in and beneath one directory.\n"
		    "    // \"~/work/atlas\": { \"filesystem\": { \"ro\": [\"/data/atlas\"] } },\n"
		    "  },\n}\n");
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

void reference_man(struct buf *out)
{
	keys_each(key) {
		auto_free char *type = NULL, *value = NULL;

		if (key->flags & KEY_INTERNAL)
			continue;
		type = type_text(key);
		value = default_text(key);
		buf_addf(out, ".TP\n\\fB%s%s\\fR (%s)\n", section_of(key), key->name, type);
		for (const char *c = key->doc; *c; c++) {
			if (*c == '-')
				buf_add_char(out, '\\');
			buf_add_char(out, *c);
		}
		buf_add_char(out, '\n');
		if (key_is_scalar(key))
			buf_addf(out, "Default: %s.\n", value);
		if (key->flags & KEY_PROJECT)
			buf_add_str(out, "A project's file can tighten it.\n");
	}
}
