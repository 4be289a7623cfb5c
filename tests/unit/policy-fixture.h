/*
 * Runs tables of config layers through policy_load() and policy_seal(), each in a new directory.
 * In every string of a row, @ stands for that directory and ' for a double quote. It holds:
 *
 *	home/  work/atlas/ (the project)  work/other/  data/{open,secret}/  scratch/  bin/sbatch
 *	alias -> data/secret		  work/atlas/planted -> data/secret
 */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/document.h"
#include "policy/keys.h"

struct row {
	const char *name;
	const char *profile, *site, *user, *flags, *project_file;
	const char *node;    /* if set, the site's file when the frozen policy reaches a node */
	const char *project; /* in place of @/work/atlas */
	const char *env;     /* one more NAME=value */
	bool no_config;
	const char *gives;   /* "key=value; key=one, two" */
	const char *refuses; /* part of "cause; fix: remedy" */
};

static char *top;

static inline char *spell(const char *text)
{
	struct buf out = { 0 };

	for (; *text; text++) {
		if (*text == '@')
			buf_add_str(&out, top);
		else
			buf_add_str(&out, *text == '\'' ? "\"" : (char[]){ *text, '\0' });
	}
	return buf_take(&out);
}

/* Does nothing if @text is NULL. */
static inline void put(const char *name, const char *text)
{
	auto_free char *path = path_join(top, name), *directory = path_parent(path);
	auto_free char *spelled = text ? spell(text) : NULL;

	if (!spelled)
		return;
	assert_int_equal(file_make_dirs(directory, 0700), 0);
	assert_int_equal(file_replace(AT_FDCWD, path, spelled, strlen(spelled), 0700), 0);
}

static inline void put_link(const char *name, const char *target)
{
	auto_free char *path = path_join(top, name), *spelled = spell(target);

	assert_int_equal(symlink(spelled, path), 0);
}

/* Reads site/ in place of SYSCONFDIR/sjail, whoever owns it. site.bats tests the real one. */
int read_site(const char *path, struct json_object **document,
	      struct err *err) __asm__("__wrap_document_read_site");
int read_site(const char *path, struct json_object **document, struct err *err)
{
	auto_free char *ours = xasprintf("%s/site%s", top, path + strlen(SYSCONFDIR "/sjail"));

	return document_read(ours, document, err);
}

static inline int make_top(void **state)
{
	static const char *const files[] = { "home/f",	    "work/atlas/f",  "work/other/f",
					     "data/open/f", "data/secret/f", "scratch/f",
					     "bin/sbatch" };
	char name[] = "/tmp/sjail-policy.XXXXXX";

	(void)state;
	assert_non_null(mkdtemp(name));
	top = realpath(name, NULL);
	for (size_t i = 0; i < ARRAY_LEN(files); i++)
		put(files[i], "");
	put_link("alias", "@/data/secret");
	put_link("work/atlas/planted", "@/data/secret");
	return 0;
}

static inline int remove_top(void **state)
{
	int result = file_remove_tree(AT_FDCWD, top);

	(void)state;
	free(take_ptr(&top));
	return result;
}

static inline int travel(struct policy *policy, const char *node_file, struct err *err)
{
	int fd = policy_to_fd(policy, err);

	policy_free(policy);
	assert_int_equal(policy_from_fd(policy, fd, err), 0);
	close(fd);
	put("site/policy.json", node_file);
	return policy_narrow(policy, err);
}

static inline int load(struct policy *policy, const struct row *row, struct err *err)
{
	auto_free char *project = spell(row->project ? row->project : "@/work/atlas");
	auto_free char *flags = spell(row->flags ? row->flags : "{}");
	auto_free char *variable = spell(row->env ? row->env : "");
	auto_json struct json_object *parsed = json_tokener_parse(flags);
	struct policy_request request = { .project = project,
					  .profile = row->profile ? "tool" : NULL,
					  .no_config = row->no_config,
					  .flags = parsed };
	auto_strv struct strv env = { 0 };

	assert_non_null(parsed);
	env_setf(&env, "HOME", "%s/home", top);
	env_put(&env, variable);
	request.env = env.v;
	put("home/.config/sjail/profiles/tool.json", row->profile);
	put("site/policy.json", row->site);
	put("home/.config/sjail/config.json", row->user);
	put("work/atlas/.sjail.json", row->project_file);
	if (policy_load(policy, &request, err) < 0 || policy_seal(policy, err) < 0)
		return -1;
	return row->node ? travel(policy, row->node, err) : 0;
}

static inline void assert_gives(const struct policy *policy, const char *gives)
{
	auto_free char *spelled = spell(gives);
	auto_strv struct strv pairs = { 0 };

	strv_split(&pairs, spelled, ";");
	strv_each(pair, &pairs) {
		const char *expected = *pair + strspn(*pair, " ");
		auto_free char *name = env_name(expected), *value = NULL, *actual = NULL;
		const struct key *key = key_find(name);

		assert_non_null(key);
		value = key_is_scalar(key) ? policy_value_text(policy, name) :
					     rules_text(KEY_FIELD(const struct rules, policy, key));
		actual = xasprintf("%s=%s", name, value);
		assert_string_equal(actual, expected);
	}
}

static inline void assert_says(const struct err *err, const char *part)
{
	auto_free char *said = xasprintf("%s; fix: %s", err->cause, err->remedy);
	auto_free char *spelled = spell(part);

	if (!strstr(said, spelled))
		fail_msg("expected <%s> in <%s>", spelled, said);
}

static inline void check(const struct row *row)
{
	auto_policy struct policy policy = { 0 };
	struct err err = { 0 };
	int result = load(&policy, row, &err);

	if (row->refuses) {
		assert_int_equal(result, -1);
		assert_says(&err, row->refuses);
	} else if (result < 0) {
		fail_msg("%s", err.cause);
	} else {
		assert_gives(&policy, row->gives);
	}
}

static inline void run_row(void **state)
{
	check(*state);
}

static inline int run_rows(const struct row *rows, size_t count)
{
	auto_free struct CMUnitTest *tests = xcalloc(count, sizeof(*tests));

	for (size_t i = 0; i < count; i++)
		tests[i] = (struct CMUnitTest){ rows[i].name, run_row, make_top, remove_top,
						(void *)&rows[i] };
	return _cmocka_run_group_tests("rows", tests, count, NULL, NULL);
}

#define IN_NEW_DIRECTORY(test) cmocka_unit_test_setup_teardown(test, make_top, remove_top)
