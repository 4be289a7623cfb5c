/*
 * This runs outside, in the chaperon, which descends from the sjail that the user started. The id
 * is the jail's claim, and so is any variable that sjail was given: a file of the project may have
 * set it. The answer comes from slurmctld, slurmd and the kernel's record of our ancestors.
 */
#include "chaperon/slurm/allocation.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "base/file.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/text.h"
#include "chaperon/slurm/jobs.h"

#define ANCESTORS_MAX 256
#define PROC_FILE_MAX (8U << 20)

struct ancestor {
	pid_t parent, session;
	bool is_salloc;
};

static bool read_proc(pid_t pid, const char *name, struct buf *text)
{
	auto_free char *path = xasprintf("/proc/%d/%s", (int)pid, name);

	return file_read(AT_FDCWD, path, text, PROC_FILE_MAX) == 0;
}

/* The file reads "PID (NAME) STATE PARENT GROUP SESSION ...". */
static bool read_ancestor(pid_t pid, struct ancestor *ancestor)
{
	auto_buf struct buf text = { 0 };
	auto_strv struct strv fields = { 0 };
	unsigned long long parent, session;
	char *end = read_proc(pid, "stat", &text) && text.len ? strrchr(text.data, ')') : NULL;

	if (!end)
		return false;
	*end = '\0';
	strv_split(&fields, end + 1, " ");
	if (fields.n < 4 || !text_to_uint(fields.v[1], INT_MAX, &parent) ||
	    !text_to_uint(fields.v[3], INT_MAX, &session))
		return false;
	*ancestor = (struct ancestor){ (pid_t)parent, (pid_t)session,
				       strstr(text.data, " (salloc") != NULL };
	return true;
}

/* What @pid was started with; a shell's later assignments do not show there. */
static bool was_given_job(pid_t pid, const char *id)
{
	auto_buf struct buf text = { 0 };
	auto_strv struct strv env = { 0 };
	const char *given;

	if (!read_proc(pid, "environ", &text))
		return false;
	strv_split_nul(&env, text.data, text.len);
	given = env_get(env.v, "SLURM_JOB_ID");
	return given && streq(given, id);
}

static bool was_requested_here(const job_info_t *job)
{
	char host[HOST_NAME_MAX + 1] = "";
	size_t length;

	if (job->batch_flag || !job->alloc_node || gethostname(host, sizeof(host) - 1) < 0)
		return false;
	length = strcspn(host, ".");
	return strcspn(job->alloc_node, ".") == length && !strncmp(job->alloc_node, host, length);
}

/* Slurm knows salloc's host and session. One session can hold several, so its command decides. */
static bool runs_under_salloc(const job_info_t *job, const char *id)
{
	pid_t child = getpid(), pid = getppid();
	struct ancestor ancestor;

	if (!was_requested_here(job))
		return false;
	for (int i = 0; i < ANCESTORS_MAX && read_ancestor(pid, &ancestor); i++) {
		if (ancestor.is_salloc && (uint32_t)ancestor.session == job->alloc_sid &&
		    was_given_job(child, id))
			return true;
		child = pid;
		pid = ancestor.parent;
	}
	return false;
}

bool allocation_holds_jail(const struct policy *policy, const char *id)
{
	struct policy any = *policy;
	auto_jobs struct jobs jobs = { 0 };
	struct err ignored = { 0 };
	unsigned long long number;
	const job_info_t *job;
	uint32_t tracked = 0;

	any.slurm.scope = SCOPE_USER;
	if (!text_to_uint(id, NO_VAL - 1, &number) || !number ||
	    jobs_load(&jobs, &any, NULL, (uint32_t)number, &ignored) < 0)
		return false;
	job = jobs_find(&jobs, (uint32_t)number);
	if (!job || !job_is_active(job))
		return false;
	return runs_under_salloc(job, id) ||
	       (slurm_pid2jobid(getpid(), &tracked) == SLURM_SUCCESS && tracked == number);
}

int allocation_refuse_inherited(const char *id, struct err *err)
{
	const char *inherited = getenv(HELPER_CALLERS_JOB_VARIABLE);

	if (!inherited || !streq(inherited, id))
		return 0;
	err_set(err, "SLURM_JOB_ID names job %s, which has ended or does not hold this jail", id);
	return err_remedy(err, "start sjail from the job's own shell, with no tmux in between; "
			       "or unset SLURM_JOB_ID, for a new job");
}
