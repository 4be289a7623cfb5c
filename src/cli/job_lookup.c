/* Runs outside the jail, perhaps as root. What the clients print holds text of the job's owner. */
#include "cli/job_lookup.h"

#include "base/mem.h"
#include "base/spawn.h"
#include "base/text.h"
#include "job/ticket.h"
#include "policy/clients.h"
#include "policy/helper_env.h"

#define CLIENT_TIMEOUT_MS 60000
#define OUTPUT_MAX (2 * (size_t)TICKET_MAX)
#define MARK_BYTES 12

/* The first is not used: a site's wrapper may print before it. */
enum field {
	FIELD_UID = 1,
	FIELD_ID,
	FIELD_STATE,
	FIELD_WORK_DIR,
	FIELD_STDOUT,
	FIELD_STDERR,
};

void job_facts_free(struct job_facts *facts)
{
	free(facts->id);
	free(facts->state);
	free(facts->work_dir);
	free(facts->std_out);
	free(facts->std_err);
}

/* @line is sjail's own words and a checked id. Leaves @out empty if the client fails. */
static void ask(struct buf *out, const struct policy *policy, const char *line)
{
	auto_strv struct strv argv = { 0 };
	auto_strv struct strv env = { 0 };
	auto_free char *path = NULL;
	struct err ignored;

	strv_split(&argv, line, " ");
	path = clients_real_path(policy, argv.v[0]);
	helper_env_make(&env, policy, NULL);
	if (spawn_capture(&(struct spawn){ .path = path, .argv = argv.v, .env = env.v }, out,
			  OUTPUT_MAX, CLIENT_TIMEOUT_MS, &ignored) != 0)
		buf_free(out);
}

/* Takes the first row, up to the field @last. */
static bool ask_row(struct job_facts *facts, const struct policy *policy, const char *line,
		    const char *mark, enum field last)
{
	auto_strv struct strv fields = { 0 };
	auto_buf struct buf out = { 0 };
	unsigned long long uid, id;

	ask(&out, policy, line);
	for (const char *at = buf_str(&out), *end; fields.n <= last && (end = strstr(at, mark));
	     at = end + strlen(mark))
		strv_take(&fields, xstrndup(at, (size_t)(end - at)));
	if (fields.n <= last || !text_to_uint(fields.v[FIELD_UID], UINT32_MAX - 1, &uid) ||
	    !text_to_uint(fields.v[FIELD_ID], UINT32_MAX, &id))
		return false;
	facts->uid = (uid_t)uid;
	facts->id = xstrdup(fields.v[FIELD_ID]);
	facts->state = xstrdup(fields.v[FIELD_STATE]);
	facts->work_dir = xstrdup(fields.v[FIELD_WORK_DIR]);
	if (last == FIELD_STDERR) {
		facts->std_out = xstrdup(fields.v[FIELD_STDOUT]);
		facts->std_err = xstrdup(fields.v[FIELD_STDERR]);
	}
	return true;
}

static bool is_job_id(const char *id)
{
	size_t digits = strspn(id, "0123456789");
	unsigned long long part;

	return digits && (!id[digits] || (strchr("_+", id[digits]) &&
					  text_to_uint(id + digits + 1, UINT32_MAX, &part)));
}

int job_lookup(struct job_facts *facts, const struct policy *policy, const char *id,
	       struct err *err)
{
	static const char *const columns[] = { "JobID",	  "UserID", "JobID", "State",
					       "WorkDir", "STDOUT", "STDERR" };
	/* A path can hold any delimiter but one that is newer than it is. */
	auto_free char *random = text_random_hex(MARK_BYTES);
	auto_free char *mark = xasprintf("|%s|", random);
	auto_buf struct buf queue = { 0 };
	auto_buf struct buf history = { 0 };

	if (!is_job_id(id)) {
		err_set(err, "--show-job cannot be \"%s\"", id);
		return err_remedy(err, "give one job's id, such as 123, 123_4 or 123+1");
	}
	buf_addf(&queue, "squeue --noheader --states=all --jobs=%s --Format=", id);
	for (size_t i = 0; i < ARRAY_LEN(columns); i++)
		buf_addf(&queue, "%s%s:%s", i ? "," : "", columns[i], mark);
	buf_addf(&history,
		 "sacct --noheader --allocations --parsable --jobs=%s --delimiter=%s "
		 "--format=JobID,UID,JobIDRaw,State,WorkDir",
		 id, mark);
	if (ask_row(facts, policy, queue.data, mark, FIELD_STDERR) ||
	    ask_row(facts, policy, history.data, mark, FIELD_WORK_DIR))
		return 0;
	err_set(err, "Slurm shows you no job %s", id);
	return err_remedy(err, "check the id, and that Slurm answers, with `sacct -j %s`", id);
}

void job_lookup_script(struct buf *script, const struct policy *policy, const char *id)
{
	auto_free char *queue = xasprintf("scontrol write batch_script %s -", id);
	auto_free char *history = xasprintf("sacct --batch-script --jobs=%s", id);

	ask(script, policy, queue);
	if (script->len)
		return;
	ask(script, policy, history);
	/* sacct adds a newline of its own. */
	if (ends_with(buf_str(script), "\n"))
		script->data[--script->len] = '\0';
}
