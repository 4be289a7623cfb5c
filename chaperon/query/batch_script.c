/*
 * Runs outside, on the jail's words. The real scontrol gets only an id in scope, and writes to us.
 * The jail gets the user's part of a jailed job's script, in a file that its own shim opens.
 */
#include "chaperon/query/batch_script.h"

#include <fcntl.h>
#include <strings.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "job/ticket.h"

#define SHORTEST_ENTITY 5 /* "batch" */

static int deliver(const struct command *command, uint32_t id, const char *script, struct err *err)
{
	struct query *query = command->query;
	auto_free char *name =
		command->count > 2 ? xstrdup(command->args[2]) : xasprintf("slurm-%u.sh", id);
	auto_buf struct buf text = { 0 };
	auto_fd int fd = -1;

	if (streq(name, "-")) {
		buf_add_str(&text, script);
		output_write(query, &text);
		return 0;
	}
	fd = request_open(query->request, name, O_WRONLY | O_CREAT | O_TRUNC, err);
	if (fd < 0 && !err->errnum)
		return -1;
	if (fd < 0)
		return err_verbatim(err, 1, "failed to open file `%s`: %s", name,
				    strerror(err->errnum));
	if (fd_write_all(fd, script, strlen(script)) < 0)
		return err_errno(err, "cannot write %s", name);
	if (!query_find(query, "quiet"))
		request_printf(query->request, STDOUT_FILENO,
			       "batch script for job %u written to %s\n", id, name);
	return 0;
}

static int check_words(const struct command *command, struct err *err)
{
	size_t length = command->count ? strlen(command->args[0]) : 0;

	if (!command->count)
		return err_verbatim(err, 1, "too few arguments for keyword:write");
	if (length < SHORTEST_ENTITY ||
	    strncasecmp(command->args[0], "batch_script", length) != 0) {
		err_set(err, "`write` is refused for all but batch_script: it writes outside the "
			     "sandbox");
		return err_remedy(err, "use `scontrol show config`");
	}
	if (command->count == 2 || command->count == 3)
		return 0;
	return err_verbatim(err, 1, "too %s arguments for keyword:write",
			    command->count < 2 ? "few" : "many");
}

int batch_script_write(const struct command *command, struct err *err)
{
	__attribute__((cleanup(ticket_free))) struct ticket ticket = { 0 };
	struct query *query = command->query;
	auto_strv struct strv words = { 0 };
	auto_jobs struct jobs jobs = { 0 };
	struct job_ref ref = { 0 };
	int status;

	if (check_words(command, err) < 0)
		return -1;
	if (job_ref_parse(&ref, command->args[1]) && ref.id &&
	    jobs_load(&jobs, query->policy, command->cluster, ref.id, err) < 0)
		return query_load_failed("job script retrieval failed", err);
	strv_split(&words, "write batch_script", " ");
	strv_pushf(&words, "%u", jobs.n && jobs_find(&jobs, ref.id) ? ref.id : decoy_none());
	strv_push(&words, "-");
	status = output_run_held(query, &words, err);
	if (status != 0 || !query->held.len)
		return status;
	if (ticket_from_script(&ticket, buf_str(&query->held), err) > 0 && ticket.script)
		return deliver(command, ref.id, ticket.script, err);
	err_set(err, "job %u was not submitted from a jail, so its script may hold secrets",
		ref.id);
	return err_remedy(err,
			  "read the script where it was submitted from, if the jail shows that");
}
