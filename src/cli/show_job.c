/*
 * sjail --show-job. Runs outside the jail, perhaps as root, and trusts only Slurm's word on whose
 * the job is. Root becomes that user for good before it parses the script or opens a file, and
 * follows no link. All text is escaped, and no variable's value is among it.
 */
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/job_lookup.h"
#include "job/ledger.h"
#include "job/summary.h"
#include "policy/audit.h"
#include "policy/load.h"

#define REPORT_VERSION 1
#define READ_SECONDS 30

static int become_owner(uid_t uid, struct err *err)
{
	const struct passwd *user = getpwuid(uid);

	if (getuid() == uid)
		return 0;
	if (getuid() != 0) {
		err_set(err, "the job is another user's");
		return err_remedy(err, "ask its owner, or an administrator, to run this");
	}
	if (!user)
		return err_set(err, "the job's owner, user %u, has no account on this host", uid);
	if (initgroups(user->pw_name, user->pw_gid) < 0 || setgid(user->pw_gid) < 0 ||
	    setuid(uid) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
		return err_errno(err, "cannot become the job's owner");
	return 0;
}

static struct json_object *read_json(const char *dir, const char *name, size_t limit,
				     struct err *err)
{
	auto_free char *path = path_join(dir, name);
	auto_fd int fd = file_open_nolinks(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
	auto_buf struct buf text = { 0 };
	struct stat st;

	if (fd >= 0 && fstat(fd, &st) == 0 && !S_ISREG(st.st_mode))
		err_set(err, "%s is not a regular file", path);
	else if (fd < 0 || buf_read_all(&text, fd, limit) < 0)
		err_errno(err, "cannot read %s", path);
	else
		return json_parse(buf_str(&text), text.len, err);
	return NULL;
}

/* An old job's record is in its day's archive. */
static int read_record(struct ledger_record *record, const char *entry, struct err *err)
{
	auto_json struct json_object *stored =
		read_json(entry, LEDGER_RECORD, LEDGER_FILE_MAX, err);
	auto_free char *day = path_parent(entry);
	auto_free char *archive = xasprintf("%s.json", day);

	if (stored)
		return ledger_record_parse(record, stored, err);
	if (err->errnum != ENOENT)
		return -1;
	stored = read_json("/", archive, LEDGER_ARCHIVE_MAX, err);
	if (!stored)
		return err_prefix(err, "the job's record is gone, or is not on this host");
	return ledger_record_parse(record, json_get(stored, path_base(entry), json_type_object),
				   err);
}

static void add_words(struct json_object *object, const char *key, const struct strv *words)
{
	struct json_object *array = json_object_new_array();

	strv_each(word, words)
		json_object_array_add(array, json_new_text(*word));
	json_object_object_add(object, key, array);
}

static void add_policy(struct json_object *report, struct json_object *stored)
{
	struct json_object *policy = json_object_new_object();

	json_object_object_add(report, "policy", policy);
	json_object_object_foreach(stored, key, value) {
		auto_strv struct strv words = { 0 };

		if (key[strspn(key, "abcdefghijklmnopqrstuvwxyz._")])
			continue;
		if (json_get_strv(stored, key, &words))
			add_words(policy, key, &words);
		else if (json_as_str(value))
			json_add_text(policy, key, json_as_str(value));
		else if (json_get(stored, key, json_type_int) ||
			 json_get(stored, key, json_type_boolean))
			json_object_object_add(policy, key, json_object_get(value));
	}
}

/* The file that the user asked for, unless the site gave Slurm another than the ledger's. */
static char *find_log(const char *entry, const char *dir, const char *slurms, const char *asked)
{
	static const char *const ours[] = {
		LEDGER_STDOUT, LEDGER_STDERR, "out.[0-9]*", "err.[0-9]*", "", NULL
	};

	if (slurms && starts_with(slurms, entry) && slurms[strlen(entry)] == '/')
		slurms += strlen(entry) + 1;
	if (slurms && !text_matches(slurms, ours))
		asked = slurms;
	return asked ? path_join(dir, asked) : NULL;
}

static void add_logs(struct json_object *report, const struct job_facts *facts,
		     const struct ledger_record *record, struct json_object *summary)
{
	bool batch = streq(record->client, "sbatch");
	const char *out = summary ? json_get_str(summary, "stdout") : NULL;
	const char *errors = summary ? json_get_str(summary, "stderr") : NULL;
	auto_free char *out_path =
		find_log(facts->work_dir, record->work_dir, batch ? facts->std_out : NULL,
			 out ? out : record->std_out);
	auto_free char *errors_path = NULL;

	if (batch && !record->std_err)
		errors = out_path;
	errors_path = find_log(facts->work_dir, record->work_dir, batch ? facts->std_err : NULL,
			       errors ? errors : record->std_err);
	json_add_text(report, "stdout", out_path);
	json_add_text(report, "stderr", errors_path);
}

static void add_request(struct json_object *report, const struct job_facts *facts,
			const struct ledger_record *record, struct json_object *summary)
{
	static const char *const extras[] = { "multi_prog", "task_prolog", "task_epilog" };
	auto_strv struct strv command = { 0 };

	if (summary)
		json_get_strv(summary, "command", &command);
	if (!command.n && record->command)
		strv_push(&command, record->command);
	json_add_text(report, "client", record->client);
	add_words(report, "command", &command);
	json_add_text(report, "directory", record->work_dir);
	add_logs(report, facts, record, summary);
	for (size_t i = 0; i < ARRAY_LEN(extras); i++)
		json_add_text(report, extras[i], json_get_str(summary, extras[i]));
	if (json_get(summary, "policy", json_type_object))
		add_policy(report, json_get(summary, "policy", json_type_object));
}

static int describe(struct json_object *report, const struct job_facts *facts, const char *script,
		    struct err *err)
{
	__attribute__((cleanup(ledger_record_free))) struct ledger_record record = { 0 };
	__attribute__((cleanup(ticket_free))) struct ticket ticket = { 0 };
	auto_json struct json_object *summary = NULL;

	if (read_record(&record, facts->work_dir, err) < 0 ||
	    ticket_from_script(&ticket, script, err) < 0)
		return -1;
	if (!record.client || !record.work_dir)
		return err_set(err, "the job's record is damaged");
	/* A ticket of version 1 is whole in the script, and its entry has no summary. */
	if (ticket.policy) {
		summary = summary_of_ticket(&ticket, 0);
		json_add_str(summary, "stdout", ticket.tasks[0].stdio[STDOUT_FILENO]);
	} else {
		summary = read_json(facts->work_dir, SUMMARY_FILE, LEDGER_ARCHIVE_MAX, err);
	}
	if (!summary && err->errnum != ENOENT)
		return -1;
	if (summary && json_get_int(summary, "version", 0) != SUMMARY_VERSION)
		return err_set(err, "the job's summary is not of version %d", SUMMARY_VERSION);
	add_request(report, facts, &record, summary);
	json_add_text(report, "script", ticket.script);
	return 0;
}

static void format_members(struct buf *out, struct json_object *object, const char *indent)
{
	json_object_object_foreach(object, key, value) {
		auto_strv struct strv words = { 0 };
		auto_buf struct buf line = { 0 };

		if (json_get(object, key, json_type_object) || streq(key, "version") ||
		    streq(key, "script"))
			continue;
		if (!json_get_strv(object, key, &words))
			buf_addf(&line, " %s", json_object_get_string(value));
		strv_each(word, &words) {
			buf_add_char(&line, ' ');
			text_shell_quote(&line, *word);
		}
		if (!line.len)
			continue;
		buf_addf(out, "%s%s:", indent, key);
		text_escape(out, line.data);
		buf_add_char(out, '\n');
	}
}

/* Each line has a mark before it, so that none can pass for a part of the report. */
static void format_script(struct buf *out, const char *script)
{
	buf_add_str(out, "script:\n");
	while (*script) {
		buf_add_str(out, "  | ");
		while (*script && *script != '\n') {
			auto_free char *piece = xstrndup(script, strcspn(script, "\t\n"));

			text_escape(out, piece);
			script += strlen(piece);
			if (*script == '\t')
				buf_add_char(out, *script++);
		}
		buf_add_char(out, '\n');
		script += *script == '\n';
	}
}

static int print_text(struct json_object *report, struct err *err)
{
	struct json_object *policy = json_get(report, "policy", json_type_object);
	auto_buf struct buf out = { 0 };

	format_members(&out, report, "");
	buf_add_str(&out, policy ? "policy:\n" : "policy: (no longer recorded)\n");
	if (policy)
		format_members(&out, policy, "  ");
	if (json_get_str(report, "script"))
		format_script(&out, json_get_str(report, "script"));
	else if (streq(json_get_str(report, "client"), "sbatch"))
		buf_add_str(&out, "script: (Slurm has none for this job)\n");
	return cli_print(&out, err);
}

/* JSON lets DEL and the C1 controls stand as they are, and a terminal would obey them. */
static int print_json(struct json_object *report, struct err *err)
{
	auto_buf struct buf out = { 0 };

	audit_format(&out, report);
	buf_add_char(&out, '\n');
	return cli_print(&out, err);
}

static void give_up(int signal_number)
{
	static const char text[] = "sjail: the filesystem with the job's record does not answer\n";

	(void)signal_number;
	(void)!write(STDERR_FILENO, text, sizeof(text) - 1);
	_exit(EXIT_SJAIL);
}

static int find_job(const struct cli *cli, struct job_facts *facts, struct buf *script,
		    struct err *err)
{
	static const char *const entry[] = { "/*/projects/*/jobs/[0-9]*/*-*", NULL };
	auto_policy struct policy policy = { 0 };
	struct policy_request request = cli->request;

	/* Root may be standing in a user's directory, of which nothing is to be read. */
	request.project = "/nonexistent";
	if (policy_load_state(&policy, &request, err) < 0 ||
	    clients_find(&policy, request.env, err) < 0)
		return -1;
	clients_check_env(&policy);
	if (!policy.slurm.enabled) {
		err_set(err, "--show-job needs Slurm, which sjail does not use on this host");
		return err_remedy(err, "run it on a login node");
	}
	if (job_lookup(facts, &policy, cli->argument, err) < 0)
		return -1;
	if (!facts->work_dir[0]) {
		err_set(err, "Slurm's accounting does not have all of job %s yet", cli->argument);
		return err_remedy(err, "try again in a moment");
	}
	if (!text_matches(facts->work_dir, entry)) {
		err_set(err, "job %s was not submitted from a jail", cli->argument);
		return err_remedy(err, "`scontrol show job` and `sacct` show it as it is");
	}
	job_lookup_script(script, &policy, facts->id);
	return 0;
}

int show_job_command(const struct cli *cli, struct err *err)
{
	__attribute__((cleanup(job_facts_free))) struct job_facts facts = { 0 };
	auto_json struct json_object *report = json_object_new_object();
	auto_buf struct buf script = { 0 };
	const struct passwd *user;

	if (find_job(cli, &facts, &script, err) < 0 || become_owner(facts.uid, err) < 0)
		return -1;
	user = getpwuid(facts.uid);
	json_add_int(report, "version", REPORT_VERSION);
	json_add_text(report, "job", cli->argument);
	json_add_text(report, "user", user ? user->pw_name : NULL);
	json_add_text(report, "state", facts.state);
	(void)signal(SIGALRM, give_up);
	alarm(READ_SECONDS);
	if (describe(report, &facts, buf_str(&script), err) < 0)
		return -1;
	alarm(0);
	return cli->json ? print_json(report, err) : print_text(report, err);
}
