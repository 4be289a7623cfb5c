#include "plan/agent/settings.h"

#include "base/mem.h"
#include "base/text.h"
#include "plan/agent/agent.h"
#include "plan/agent/redact.h"
#include "plan/copies.h"
#include "policy/document.h"
#include "policy/path_trust.h"
#include "policy/profile.h"

#define PROJECT_MARK "$SJAIL_PROJECT"

/* sjail hides the directory that the agent's variable names, but not the settings in it. */
static bool hides_own_directory(const struct policy *policy, const struct rule *hide)
{
	struct json_object *places = json_get(policy->agent.section, "moved", json_type_object);

	if (!places || hide->layer != LAYER_DEFAULT)
		return false;
	json_object_object_foreach(places, usual, place) {
		auto_free char *real =
			json_as_str(place) ? realpath(json_as_str(place), NULL) : NULL;

		(void)usual;
		if (real && streq(real, hide->value))
			return true;
	}
	return false;
}

const struct rule *settings_rule(const struct policy *policy, const char *path)
{
	auto_free char *source = profile_source(policy, path);

	rules_each(rule, &policy->fs.copy) {
		if (!rule->real || !streq(rule->value, source) || !copy_is_agents(policy, rule))
			continue;
		rules_each(hide, &policy->fs.hide)
			if (!hides_own_directory(policy, hide) &&
			    (rule_holds(hide, rule->value) || rule_holds(hide, rule->real)))
				return NULL;
		return rule;
	}
	return NULL;
}

static void list_kept(struct strv *kept, const struct policy *policy, struct json_object *entry)
{
	json_get_strv(entry, "keep", kept);
	strv_each(field, kept) {
		const char *mark = strstr(*field, PROJECT_MARK);

		if (mark)
			str_replace(field,
				    xasprintf("%.*s%s%s", (int)(mark - *field), *field,
					      policy->real_project, mark + strlen(PROJECT_MARK)));
	}
}

/* Is the dotted @field on the way to one of @kept? */
static bool leads_to(const struct strv *kept, const char *field)
{
	strv_each(each, kept)
		if (starts_with(*each, field) && (*each)[strlen(field)] == '.')
			return true;
	return false;
}

/* With @kept, only those fields stay; without, all that no glob of @removed matches. */
/* NOLINTNEXTLINE(misc-no-recursion): the parser has bounded the depth */
static void prune(struct json_object *object, const char *prefix, const struct strv *kept,
		  const struct strv *removed)
{
	auto_strv struct strv doomed = { 0 };

	json_object_object_foreach(object, name, value) {
		auto_free char *field = xasprintf("%s%s", prefix, name);
		auto_free char *inner = xasprintf("%s.", field);
		bool section = json_object_is_type(value, json_type_object);
		bool whole = !kept || strv_has(kept, field);

		if (text_matches(field, (const char *const *)strv_array(removed)) ||
		    (!whole && !(section && leads_to(kept, field))))
			strv_push(&doomed, name);
		else if (section)
			prune(value, inner, whole ? NULL : kept, removed);
	}
	strv_each(key, &doomed)
		json_object_object_del(object, *key);
}

static void add_json(struct buf *out, struct json_object *document)
{
	const int style =
		JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;

	buf_addf(out, "%s\n", json_object_to_json_string_ext(document, style));
}

static int filter_json(const struct policy *policy, const struct rule *rule,
		       struct json_object *entry, const struct buf *text, struct buf *out,
		       struct err *err)
{
	auto_json struct json_object *document =
		document_parse(buf_str(text), text->len, rule->value, err);
	auto_strv struct strv kept = { 0 }, removed = { 0 };

	if (!document)
		return -1;
	list_kept(&kept, policy, entry);
	json_get_strv(entry, "remove", &removed);
	prune(document, "", json_get(entry, "keep", json_type_array) ? &kept : NULL, &removed);
	redact_json(document);
	add_json(out, document);
	return 0;
}

int settings_read(const struct policy *policy, const struct rule *rule, struct json_object *entry,
		  struct buf *out, struct err *err)
{
	const char *path = json_get_str(entry, "path");
	auto_buf struct buf text = { 0 };

	if (resolve_read(rule->real, &text, PROFILE_FILE_BYTES_MAX) < 0)
		return err_errno(err, "cannot read %s", rule->value);
	if (!path || ends_with(path, ".md"))
		redact_prose(out, buf_str(&text));
	else if (ends_with(path, ".json") || ends_with(path, ".jsonc"))
		return filter_json(policy, rule, entry, &text, out, err);
	else if (!ends_with(path, ".toml"))
		redact_lines(out, buf_str(&text));
	else if (!redact_toml(out, buf_str(&text)))
		return err_set(err, "%s: a string is not closed", rule->value);
	return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): the parser has bounded the depth */
static void overlay(struct json_object *under, struct json_object *over, const char *prefix,
		    const struct strv *kept)
{
	json_object_object_foreach(over, name, value) {
		auto_free char *field = xasprintf("%s%s", prefix, name);
		auto_free char *inner = xasprintf("%s.", field);
		struct json_object *section = json_get(under, name, json_type_object);

		if (section && json_object_is_type(value, json_type_object) &&
		    !strv_has(kept, field))
			overlay(section, value, inner, kept);
		else
			json_object_object_add(under, name, json_object_get(value));
	}
}

void settings_overlay(const struct policy *policy, struct json_object *entry, struct buf *text,
		      const struct buf *old)
{
	struct err ignored;
	auto_json struct json_object *under = json_parse(buf_str(old), old->len, &ignored);
	auto_json struct json_object *over = json_parse(buf_str(text), text->len, &ignored);
	auto_strv struct strv kept = { 0 };

	if (!under || !over)
		return;
	list_kept(&kept, policy, entry);
	overlay(under, over, "", &kept);
	buf_free(text);
	add_json(text, under);
}
