/*
 * The account, partition and QOS that Slurm granted a job. SPANK does not offer them, and the job's
 * variables are no evidence: a step's are the user's own, and in 22.05 a batch job's QOS is that
 * QOS's description. So slurmctld is asked, by the job id from Slurm's signed credential.
 *
 * Root keeps each answer for a while, so that a job of many steps does not flood slurmctld. It is
 * the text of a symbolic link, which is written and read whole.
 */
#define SLURM_BACKWARD_COMPAT /* 26.05: calls still take a plain job id */

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "spank/parts.h"

#define KEPT_DIR "/run/sjail-granted"
#define KEPT_PATH_SIZE 64
/* An administrator can change a running job. */
#define KEPT_SECONDS 60

static bool kept_path(spank_t spank, char *path)
{
	uint32_t job;
	uid_t uid;

	return geteuid() == 0 && spank_get_item(spank, S_JOB_ID, &job) == ESPANK_SUCCESS &&
	       spank_get_item(spank, S_JOB_UID, &uid) == ESPANK_SUCCESS &&
	       snprintf(path, KEPT_PATH_SIZE, KEPT_DIR "/%u.%u", uid, job) > 0;
}

static bool recall(const char *path, struct grant *grant)
{
	time_t now = time(NULL);
	struct stat st;

	return lstat(path, &st) == 0 && st.st_mtime <= now + 1 &&
	       now - st.st_mtime < KEPT_SECONDS &&
	       readlink(path, grant->text, sizeof(grant->text) - 1) > 0;
}

static void keep(const char *path, const struct grant *grant)
{
	(void)mkdir(KEPT_DIR, 0700);
	(void)unlink(path);
	if (symlink(grant->text, path) < 0)
		slurm_debug("sjail: cannot write %s: %m", path);
}

/* The answer also holds the job's other components and array tasks, each with an id of its own. */
static bool ask(spank_t spank, struct grant *grant)
{
	job_info_msg_t *jobs = NULL;
	uint32_t id = 0;
	int length = -1;

	spank_get_item(spank, S_JOB_ID, &id);
	if (slurm_load_job(&jobs, id, SHOW_ALL | SHOW_LOCAL) != SLURM_SUCCESS)
		return false;
	for (uint32_t i = 0; i < jobs->record_count; i++) {
		const job_info_t *job = &jobs->job_array[i];

		if (job->job_id == id && job->partition && job->partition[0] &&
		    !strchr(job->partition, ','))
			length = snprintf(grant->text, sizeof(grant->text), "%s\n%s\n%s",
					  job->account ?: "", job->partition, job->qos ?: "");
	}
	slurm_free_job_info_msg(jobs);
	errno = ENODATA;
	return length > 0 && (size_t)length < sizeof(grant->text);
}

bool grant_find(spank_t spank, struct grant *grant)
{
	char path[KEPT_PATH_SIZE], *rest = grant->text;
	bool keeps = kept_path(spank, path);

	memset(grant, 0, sizeof(*grant));
	if (!keeps || !recall(path, grant)) {
		if (!ask(spank, grant))
			return false;
		if (keeps)
			keep(path, grant);
	}
	grant->account = strsep(&rest, "\n");
	grant->partition = strsep(&rest, "\n");
	grant->qos = rest;
	return rest;
}

void grant_forget(spank_t spank)
{
	char path[KEPT_PATH_SIZE];

	if (kept_path(spank, path))
		(void)unlink(path);
}
