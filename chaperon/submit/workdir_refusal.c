/*
 * Runs outside. Slurm is asked, and its message is never read. The trial submissions hold no text
 * of the jail's but the checked requests for resources, which a site's other rules may insist on.
 */
#include "chaperon/submit/workdir_refusal.h"

#include <sys/wait.h>

#include "base/mem.h"
#include "base/text.h"
#include "chaperon/slurm/jobs.h"
#include "policy/state_place.h"

static void discard(struct buf *in, struct buf *out, bool last, void *context)
{
	(void)out;
	(void)last;
	(void)context;
	buf_consume(in, in->len);
}

static int try_directory(struct request *request, const struct client_call *failed,
			 const char *directory)
{
	static const char *const kept[] = { "--account=*",	 "--partition=*", "--qos=*",
					    "--time=*",		 "--nodes=*",	  "--ntasks=*",
					    "--cpus-per-task=*", "--mem=*",	  "--mem-per-cpu=*",
					    "--gres=*",		 "--gpus=*",	  "--constraint=*",
					    "--reservation=*",	 "--clusters=*",  NULL };
	struct client_call call = { .name = "sbatch", .filter_err = discard };
	auto_buf struct buf out = { 0 };
	struct err ignored;
	int status;

	state_probe_words(&call.args, directory);
	strv_each(arg, &failed->args) {
		if (!starts_with(*arg, "--"))
			break;
		if (text_matches(*arg, kept))
			strv_push(&call.args, *arg);
	}
	status = client_capture(request, &call, &out, &ignored);
	client_call_free(&call);
	return status;
}

static bool may_have_job(const struct policy *policy, const char *entry)
{
	auto_jobs struct jobs jobs = { 0 };
	struct err ignored;

	if (jobs_load_project(&jobs, policy, NULL, &ignored) < 0)
		return true;
	for (size_t i = 0; i < jobs.n; i++)
		if (streq(jobs.v[i]->work_dir, entry))
			return true;
	return false;
}

/* Where the project and the state begin alike, the job would be refused outside a jail too. */
static bool share_top_directory(const char *a, const char *b)
{
	return strncmp(a, b, strcspn(a + 1, "/") + 2) == 0;
}

void workdir_explain_refusal(struct request *request, const struct client_call *call,
			     const char *entry, int status)
{
	const struct policy *policy = request->policy;
	auto_free char *prefix = xasprintf("%s: sjail", request->client);
	auto_free char *other = NULL;
	struct err err = { 0 };

	if (status <= 0 || !WIFEXITED(status) || share_top_directory(entry, policy->real_project) ||
	    may_have_job(policy, entry) || try_directory(request, call, entry) <= 0)
		return;
	other = state_suggest_dir(policy);
	if (try_directory(request, call, other ? other : policy->real_project) != 0)
		return;
	err_set(&err, "this site refuses jobs that start in %s, as jailed jobs do",
		policy->state_dir);
	state_advise_move(policy, &err);
	err_report(request->stdio[2], prefix, &err);
}
