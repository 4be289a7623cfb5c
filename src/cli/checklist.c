#include "cli/checklist.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "policy/clients.h"

#define CLIENT_OUTPUT_MAX (64 << 20)
#define CLIENT_TIMEOUT_MS 30000

static const char *const labels[] = { "ok", "note", "warn", "FAIL" };
static const char *const names[] = { "ok", "note", "warn", "fail" };

/* Scripts rely on a finding's name in the JSON. The text has plain words in place of these. */
static const char *title_of(const char *name)
{
	static const char *const titles[][2] = {
		{ "backend", "jail built by" }, { "chaperon", "Slurm checker" },
		{ "fence", "network filter" },	{ "launcher", "job starter" },
		{ "shim", "Slurm commands" },	{ "shared launcher", "shared job starter" },
	};

	for (size_t i = 0; i < ARRAY_LEN(titles); i++)
		if (streq(name, titles[i][0]))
			return titles[i][1];
	return name;
}

__attribute__((format(printf, 3, 0))) static void
add_formatted(struct json_object *item, const char *key, const char *format, va_list args)
{
	auto_free char *text = NULL;

	text = xvasprintf(format, args);
	json_add_text(item, key, text);
}

void checklist_add(struct json_object *list, enum finding finding, const char *name,
		   const char *format, ...)
{
	struct json_object *item = json_object_new_object();
	va_list args;

	json_add_text(item, "name", name);
	json_add_str(item, "status", names[finding]);
	va_start(args, format);
	add_formatted(item, "detail", format, args);
	va_end(args);
	json_object_array_add(list, item);
}

void checklist_fix(struct json_object *list, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	add_formatted(json_object_array_get_idx(list, json_object_array_length(list) - 1), "fix",
		      format, args);
	va_end(args);
}

void checklist_add_err(struct json_object *list, enum finding finding, const char *name,
		       const struct err *err)
{
	checklist_add(list, finding, name, "%s", err->cause);
	if (err->remedy[0])
		checklist_fix(list, "%s", err->remedy);
}

void checklist_soften(struct json_object *list, const char *name)
{
	for (size_t i = 0; i < json_object_array_length(list); i++) {
		struct json_object *item = json_object_array_get_idx(list, i);

		if (streq(json_get_str(item, "name"), name) &&
		    streq(json_get_str(item, "status"), names[FINDING_FAIL]))
			json_add_str(item, "status", names[FINDING_WARN]);
	}
}

int checklist_print(const struct cli *cli, struct json_object *list, struct err *err)
{
	auto_json struct json_object *report = json_object_new_object();
	auto_buf struct buf out = { 0 };
	bool failed = false;

	for (size_t i = 0; i < json_object_array_length(list); i++) {
		struct json_object *item = json_object_array_get_idx(list, i);
		enum finding finding = FINDING_OK;

		while (finding < FINDING_FAIL &&
		       !streq(names[finding], json_get_str(item, "status")))
			finding++;
		failed |= finding == FINDING_FAIL;
		if (cli->quiet && finding < FINDING_WARN)
			continue;
		buf_addf(&out, "%-5s %-18s ", labels[finding],
			 title_of(json_get_str(item, "name")));
		text_escape(&out, json_get_str(item, "detail"));
		if (json_get_str(item, "fix")) {
			buf_add_str(&out, "\n      fix: ");
			text_escape(&out, json_get_str(item, "fix"));
		}
		buf_add_char(&out, '\n');
	}
	json_add_int(report, "version", CHECKLIST_VERSION);
	json_add_bool(report, "ok", !failed);
	json_object_object_add(report, "checks", json_object_get(list));
	if ((cli->json ? cli_print_json(report, err) : cli_print(&out, err)) < 0)
		return -1;
	return failed;
}

int check_outside_jail(const struct cli *cli, struct err *err)
{
	if (!cli->inside)
		return 0;
	err_set(err, "--%s is not available inside a jail", cli->action_name);
	return err_remedy(err, "run it in a shell outside");
}

int check_run_client(const struct policy *policy, const char *const *args, struct buf *out,
		     struct err *err)
{
	auto_free char *path = clients_real_path(policy, args[0]);
	auto_strv struct strv env = { 0 };
	struct spawn spawn = { .path = path, .argv = (char *const *)args };
	int status;

	strv_extend(&env, policy->slurm.env.v);
	env_set(&env, "PATH", "/usr/bin:/bin");
	spawn.env = strv_array(&env);
	status = spawn_capture(&spawn, out, CLIENT_OUTPUT_MAX, CLIENT_TIMEOUT_MS, err);
	return status < 0 ? -1 : status_to_exit(status);
}
