/*
 * Runs outside the jail. The command and paths are the jail's text: they become the values of
 * variables that Slurm gives no meaning to. These also reach the site's prologs, so they are
 * bounded and percent-encoded: no shell splits one, and none is a path.
 */
#include "chaperon/submit/describe.h"

#include <ctype.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "job/summary.h"

#define VALUE_MAX 16384

/* The names start with SLURM_, so that a hook's --export=NONE keeps them. */
static void tell(struct job *job, size_t index, const char *name, const char *value)
{
	auto_free char *suffix = index ? xasprintf("_%zu", index) : xstrdup("");
	auto_buf struct buf text = { 0 };

	if (!value)
		return;
	for (; *value && text.len < VALUE_MAX; value++) {
		if (isascii(*value) && isalnum(*value))
			buf_add_char(&text, *value);
		else
			buf_addf(&text, "%%%02X", (unsigned char)*value);
	}
	strv_pushf(&job->call.env, "SLURM_SJAIL_%s%s=%s", name, suffix, buf_str(&text));
}

static char *log_path(const struct job *job, size_t index, int stream, const char *dir)
{
	const char *name = job->ticket.script ?
				   job->ticket.tasks[0].stdio[stream] :
				   submission_value(&job->options, index,
						    stream == STDOUT_FILENO ? "output" : "error");
	unsigned long long task;

	if (!name)
		return NULL;
	if (strcasecmp(name, "none") == 0)
		return xstrdup("/dev/null");
	/* To srun these name tasks, and no file. */
	if (!job->ticket.script && (strncasecmp(name, "all", 3) == 0 || name[0] == '-' ||
				    text_to_uint(name, INT32_MAX, &task)))
		return NULL;
	return path_join(dir, name);
}

static int write_summary(const char *entry, struct json_object *summary, struct err *err)
{
	auto_free char *path = path_join(entry, SUMMARY_FILE);
	const char *text = json_text(summary);

	if (file_replace(AT_FDCWD, path, text, strlen(text), 0600) == 0)
		return 0;
	err_errno(err, "cannot record the job in %s", entry);
	return err_remedy(err, "free some space there, or set state_dir to another place");
}

int describe_component(struct job *job, size_t index, struct err *err)
{
	const struct strv *words = job_command(job, index);
	auto_free char *dir = job_work_dir(job, index);
	auto_free char *out = log_path(job, index, STDOUT_FILENO, dir);
	auto_free char *errors = log_path(job, index, STDERR_FILENO, dir);
	auto_json struct json_object *summary = NULL;
	auto_buf struct buf command = { 0 };

	strv_each(word, words) {
		buf_add_str(&command, command.len ? " " : "");
		text_shell_quote(&command, *word);
	}
	tell(job, index, "PROJECT", job->request->policy->project);
	tell(job, index, "WORK_DIR", dir);
	tell(job, index, "COMMAND", command.data);
	tell(job, index, "STDOUT", out);
	tell(job, index, "STDERR", errors);
	if (!job->entries.n)
		return 0;
	summary = summary_of_ticket(&job->ticket, index);
	json_add_strv(summary, "command", words);
	json_add_str(summary, "stdout", out);
	json_add_str(summary, "stderr", errors);
	return write_summary(job->entries.v[index], summary, err);
}
