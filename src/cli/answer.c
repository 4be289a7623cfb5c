/* sjail --requests, --approve and --reject. They run outside, and print the jail's text as text. */
#include <time.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "cli/grant_more.h"
#include "policy/asked.h"
#include "policy/load.h"

static void add_request(struct buf *out, struct json_object *request)
{
	const char *real = json_get_str(request, "real"), *job = json_get_str(request, "job");
	time_t made = (time_t)json_get_int(request, "time", 0);
	char when[32] = "-";
	struct tm parts;

	if (localtime_r(&made, &parts))
		(void)strftime(when, sizeof(when), "%Y-%m-%dT%H:%M", &parts);
	buf_addf(out, "%s  %s  %s ", json_get_str(request, "id"), when, job ? "job" : "jail");
	text_escape(out, job ?: json_get_str(request, "jail") ?: "-");
	buf_add_str(out, " asks ");
	asked_describe(out, request);
	if (real && !streq(real, json_get_str(request, "value"))) {
		buf_add_str(out, "\n  beware, that leads to: ");
		text_escape(out, real);
	}
	buf_add_str(out, "\n  its reason: ");
	text_escape(out, json_get_str(request, "reason"));
	buf_add_char(out, '\n');
}

static int list(const struct cli *cli, struct err *err)
{
	auto_json struct json_object *report = json_object_new_object();
	auto_policy struct policy policy = { 0 };
	auto_buf struct buf out = { 0 };
	struct json_object *requests;

	if (policy_load_state(&policy, &cli->request, err) < 0 ||
	    !(requests = asked_report(&policy, true, err)))
		return -1;
	json_add_int(report, "version", ASKED_VERSION);
	json_add_text(report, "project", policy.project);
	json_object_object_add(report, "requests", requests);
	if (cli->json)
		return cli_print_json(report, err);
	for (size_t i = 0; i < json_object_array_length(requests); i++)
		add_request(&out, json_object_array_get_idx(requests, i));
	buf_add_str(&out, out.len ? "Answer with `sjail --approve ID` or `sjail --reject ID`.\n" :
				    "This project has no open requests.\n");
	return cli_print(&out, err);
}

/* A path that was never listed was shown as the jail spelled it, and must be exactly that. */
static int grant(const struct cli *cli, struct json_object *request, struct err *err)
{
	const char *kind = json_get_str(request, "kind"), *value = json_get_str(request, "value");
	struct cli plain = *cli;

	plain.json = false;
	if (streq(kind, "host"))
		return grant_named_host(&plain, value, err);
	if (streq(kind, "limit"))
		return grant_limit(&plain, value, err);
	return grant_path_at(&plain, value, json_get_str(request, "real") ?: value,
			     streq(kind, "rw"), err);
}

static int decide(const struct cli *cli, struct err *err)
{
	auto_json struct json_object *request = NULL, *report = json_object_new_object();
	bool approved = cli->action == approve_command;
	auto_policy struct policy policy = { 0 };
	auto_buf struct buf out = { 0 };

	if (policy_load_state(&policy, &cli->request, err) < 0 ||
	    !(request = asked_find(&policy, cli->argument, err)))
		return -1;
	if (!streq(json_get_str(request, "state"), "open"))
		return err_set(err, "the request %s was %s already", cli->argument,
			       json_get_str(request, "state"));
	if ((approved && grant(cli, request, err) < 0) ||
	    asked_close(&policy, request, approved, json_get_str(cli->extra, "reason"), err) < 0)
		return err_prefix(err, "the request stays open");
	buf_addf(&out, "sjail: the request %s is %s\n", cli->argument,
		 json_get_str(request, "state"));
	(void)fd_write_all(STDERR_FILENO, out.data, out.len);
	json_add_int(report, "version", ASKED_VERSION);
	json_add_str(report, "id", cli->argument);
	json_add_str(report, "state", json_get_str(request, "state"));
	return cli->json ? cli_print_json(report, err) : 0;
}

int grant_answers(const struct cli *cli, const char *kind, const char *value, struct err *err)
{
	auto_policy struct policy policy = { 0 };
	auto_json struct json_object *open = NULL;

	if (policy_load_state(&policy, &cli->request, err) < 0 ||
	    !(open = asked_open(&policy, err)))
		return -1;
	for (size_t i = 0; i < json_object_array_length(open); i++) {
		struct json_object *request = json_object_array_get_idx(open, i);
		const char *asked = json_get_str(request, "kind");
		auto_free char *real = NULL;

		if (!streq(json_get_str(request, "value"), value) ||
		    !(streq(asked, kind) || (streq(asked, "ro") && streq(kind, "rw"))))
			continue;
		real = asked_is_path(request) ? realpath(value, NULL) : NULL;
		json_add_str(request, "real", real);
		if (asked_close(&policy, request, true, NULL, err) < 0)
			return -1;
	}
	return 0;
}

int requests_command(const struct cli *cli, struct err *err)
{
	return grant_in_enclosing(cli, list, err);
}

int approve_command(const struct cli *cli, struct err *err)
{
	return grant_in_enclosing(cli, decide, err);
}

int reject_command(const struct cli *cli, struct err *err)
{
	return grant_in_enclosing(cli, decide, err);
}
