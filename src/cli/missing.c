/*
 * Runs outside the jail. Names that a jail chose reach the terminal escaped, and none is granted
 * before the user has seen where it really leads.
 */
#include "cli/missing.h"

#include <stdio.h>

#include "base/fd.h"
#include "base/listing.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/enclosing.h"
#include "cli/grant_more.h"
#include "plan/view.h"
#include "run/project_lock.h"

#define NOTICE_LINES_MAX 8

static char *describe_source(const struct policy *policy, const struct lack *lack)
{
	const char *name = lack->named_by;

	if (lack->kind == LACK_VARIABLE || lack->kind == LACK_DROPPED)
		return xasprintf("$%s%s", name,
				 lack->kind == LACK_DROPPED ? ", which is unset inside" : "");
	if (path_within(name, policy->real_project))
		name += strlen(policy->real_project) + 1;
	return xasprintf("%s %s", lack->kind == LACK_LINK ? "the link" : "named in", name);
}

/* Quoted, so that a name cannot pass for a shorter one and a remark. */
static void add_word(struct buf *out, const char *path)
{
	auto_buf struct buf word = { 0 };

	text_shell_quote(&word, path);
	text_escape(out, buf_str(&word));
}

static void add_lack(struct buf *out, const struct policy *policy, const struct lack *lack)
{
	auto_free char *source = describe_source(policy, lack);

	add_word(out, lack->real);
	buf_add_str(out, " (");
	text_escape(out, source);
	buf_add_char(out, ')');
	if (lack->refusal)
		buf_addf(out, ": not offered, since %s", lack->refusal);
	buf_add_char(out, '\n');
}

/* Returns true if the user had seen this target before. */
static bool note_shown(struct told *told, const struct lack *lack)
{
	auto_free char *key = xasprintf("shown %s", lack->real);

	return !told_add(told, key);
}

void missing_notice(struct buf *out, const struct cli *cli, const struct policy *policy,
		    const struct plan *plan)
{
	auto_told struct told told = { .policy = policy };
	auto_lacks struct lacks lacks = { .policy = policy, .plan = plan, .news = &told };
	bool offered = false;

	lacks_find(&lacks, cli->request.env);
	if (lacks.n)
		buf_add_str(out, "sjail: your set-up points to these, which the jail lacks:\n");
	for (size_t i = 0; i < lacks.n; i++) {
		offered |= !lacks.v[i].refusal;
		if (i >= NOTICE_LINES_MAX)
			continue;
		buf_add_str(out, "  ");
		add_lack(out, policy, &lacks.v[i]);
		note_shown(&told, &lacks.v[i]);
	}
	if (lacks.n > NOTICE_LINES_MAX)
		buf_addf(out, "  and %zu more\n", lacks.n - NOTICE_LINES_MAX);
	if (offered || lacks.n > NOTICE_LINES_MAX)
		buf_add_str(out, "  fix: to see and add them for this project, run outside: "
				 "sjail --grant-missing\n");
}

static int print_json(const struct lacks *lacks, struct err *err)
{
	static const char *const kinds[] = { "variable", "dropped", "setting", "link", "script" };
	auto_json struct json_object *report = json_object_new_object();
	struct json_object *list = json_object_new_array();

	json_add_int(report, "version", VIEW_VERSION);
	json_add_text(report, "project", lacks->policy->project);
	json_add_bool(report, "complete", !lacks->incomplete);
	json_object_object_add(report, "missing", list);
	for (const struct lack *lack = lacks->v; lack && lack < lacks->v + lacks->n; lack++) {
		struct json_object *item = json_object_new_object();

		json_add_text(item, "path", lack->real);
		json_add_str(item, "kind", kinds[lack->kind]);
		json_add_text(item, "named_by", lack->named_by);
		json_add_str(item, "offer", lack->refusal ? "none" : lack->writable ? "rw" : "ro");
		json_add_str(item, "reason", lack->refusal ?: lack->caution);
		json_object_array_add(list, item);
	}
	return cli_print_json(report, err);
}

struct granting {
	const struct cli *cli;
	const struct policy *policy;
	struct told *told;
	struct strv writable; /* what this command has made so */
	bool jail_runs;
};

/* Returns 'r', 'w' or 'n'. */
static char ask(const struct lack *lack)
{
	auto_free char *line = NULL;
	size_t size = 0;

	if (lack->caution)
		fprintf(stderr, "  beware: %s\n", lack->caution);
	fprintf(stderr, "  add it? y: %s, %s, Enter: no ",
		lack->writable ? "writable" : "read-only",
		lack->writable ? "r: read-only" : "w: writable");
	if (getline(&line, &size, stdin) < 0)
		return 'n';
	if (streq(line, "y\n") || streq(line, "yes\n"))
		return lack->writable ? 'w' : 'r';
	return streq(line, "r\n") ? 'r' : streq(line, "w\n") ? 'w' : 'n';
}

/* Without a terminal. Returns 'r' or 'w', or 0 if the user must say. */
static char presume(const struct granting *granting, const struct lack *lack, bool seen)
{
	const char *caution = lack->caution;
	auto_buf struct buf word = { 0 };

	if (!caution && lack->hostile && granting->jail_runs)
		caution = "a running jail may have chosen this";
	if (!caution && (seen || !lack->hostile))
		return lack->writable ? 'w' : 'r';
	add_word(&word, lack->spelling ?: lack->real);
	if (caution)
		fprintf(stderr, "  not added: %s\n  fix: if you want it, run sjail --grant-%s %s\n",
			caution, lack->writable ? "rw" : "ro", buf_str(&word));
	else
		fputs("  not added: you have not been shown this place before\n"
		      "  fix: if you want it, run this command again\n",
		      stderr);
	return 0;
}

/* Returns false if @lack stays missing against the user's wish, or without their answer. */
static bool offer(struct granting *granting, const struct lack *lack)
{
	const char *path = lack->spelling ?: lack->real;
	auto_buf struct buf line = { 0 };
	struct err err = { 0 };
	bool seen, within = false;
	char choice;

	strv_each(tree, &granting->writable)
		within |= path_within(lack->real, *tree);
	/* A read-only rule would take away what was just given. */
	if (within && streq(path, lack->real))
		return true;
	add_lack(&line, granting->policy, lack);
	if (cli_print(&line, &err) < 0)
		return false;
	if (lack->refusal)
		return true;
	seen = note_shown(granting->told, lack);
	choice = (char)(within		     ? 'w' :
			isatty(STDIN_FILENO) ? ask(lack) :
					       presume(granting, lack, seen));
	if (choice == 'n' || !choice)
		return choice;
	if (grant_path(granting->cli, path, choice == 'w', streq(path, lack->real), &err) < 0) {
		err_report(STDERR_FILENO, "sjail", &err);
		return false;
	}
	if (choice == 'w')
		strv_push(&granting->writable, lack->real);
	return true;
}

static int offer_all(const struct cli *cli, const struct lacks *lacks, struct err *err)
{
	auto_told struct told told = { .policy = lacks->policy };
	auto_free char *state = policy_state_subdir(lacks->policy, ".", err);
	struct granting granting = { .cli = cli, .policy = lacks->policy, .told = &told };
	struct err ignored;
	int status = 0;

	if (!state)
		return -1;
	granting.jail_runs = project_lock_check(lacks->policy, &ignored) < 0;
	for (int writable = 1; writable >= 0; writable--)
		for (size_t i = 0; i < lacks->n; i++)
			if (lacks->v[i].writable == writable && !offer(&granting, &lacks->v[i]))
				status = 1;
	strv_free(&granting.writable);
	return status;
}

int grant_missing_command(const struct cli *cli, struct err *err)
{
	auto_free char *project = enclosing_project(cli);
	auto_policy struct policy policy = { 0 };
	auto_plan struct plan plan = { 0 };
	auto_lacks struct lacks lacks = { .policy = &policy, .plan = &plan };
	struct cli there = *cli;

	if (project)
		there.request.project = project;
	if (cli_plan(&there, &policy, &plan, err) < 0)
		return -1;
	lacks_find(&lacks, cli->request.env);
	if (cli->json)
		return print_json(&lacks, err);
	if (lacks.incomplete)
		fputs("sjail: the project is too large to search to the end\n"
		      "  fix: add what is not listed with sjail --grant-ro PATH\n",
		      stderr);
	if (lacks.n)
		return offer_all(&there, &lacks, err);
	fputs("sjail: found nothing that your set-up points to and the jail lacks\n", stderr);
	return 0;
}
