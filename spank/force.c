/* enforce.jobs: which jobs from an ordinary shell are jailed, and keeping them inert until then. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/layout.h"
#include "job/handover.h"
#include "spank/parts.h"

/* Could @text hold the key "jobs": escaped, or even with a quote or its colon missing? */
static bool may_hold_key(const char *text)
{
	for (const char *at = text; (at = strstr(at, "jobs")); at++) {
		int before = at > text ? (unsigned char)at[-1] : ' ';

		if (!isalnum(before) && !strchr("_-/", before) &&
		    (strchr("\"'.", before) || strchr("\"':", at[strlen("jobs")])))
			return true;
	}
	return strstr(text, "\\u");
}

/*
 * This forces nothing: only sjail-enter's parser does. It spares a site that has no such rule from
 * depending on sjail-enter, and on the file being well formed. Root parses no JSON.
 */
static bool site_may_force(void)
{
	FILE *file = fopen(SITE_POLICY_PATH, "re");
	char *text = NULL;
	size_t size = 0;
	struct stat st;
	bool may;

	if (!file)
		return errno != ENOENT || lstat(SITE_POLICY_PATH, &st) == 0;
	may = getdelim(&text, &size, '\0', file) < 0 ? !feof(file) :
						       !feof(file) || may_hold_key(text);
	free(text);
	(void)fclose(file);
	return may;
}

static int judge(spank_t spank, const struct grant *grant, char reason[REASON_SIZE])
{
	const char *const argv[] = { "sjail-enter",    "--forced", grant->account,
				     grant->partition, grant->qos, NULL };

	return run_enter(spank, &(struct errand){ argv, -1, 0 }, reason);
}

enum verdict force_verdict(spank_t spank, char reason[REASON_SIZE])
{
	struct grant grant = { .account = "", .partition = "", .qos = "" };
	uint32_t step = 0;
	uid_t uid = 1;
	int status;

	spank_get_item(spank, S_JOB_UID, &uid);
	spank_get_item(spank, S_JOB_STEPID, &step);
	if (uid == 0 || step == SLURM_EXTERN_CONT || !site_may_force())
		return VERDICT_FREE;
	status = judge(spank, &grant, reason);
	if (status == HANDOVER_NEEDS_GRANT) {
		if (!grant_find(spank, &grant)) {
			(void)snprintf(reason, REASON_SIZE,
				       "slurmctld did not say what it granted the job: %s",
				       slurm_strerror(errno));
			return VERDICT_UNKNOWN;
		}
		status = judge(spank, &grant, reason);
	}
	if (status == HANDOVER_FREE || status == HANDOVER_JAILED)
		return status == HANDOVER_FREE ? VERDICT_FREE : VERDICT_JAILED;
	if (!reason[0])
		(void)snprintf(reason, REASON_SIZE, ENTER_PATH " did not run, or did not finish");
	return VERDICT_UNKNOWN;
}

static bool is_listed(const char *name, const char *const *patterns)
{
	for (; *patterns; patterns++)
		if (fnmatch(*patterns, name, 0) == 0)
			return true;
	return false;
}

static bool move_aside(spank_t spank, char *entry, size_t *count)
{
	/* Slurm goes on working with these. */
	static const char *const slurms[] = { "SLURM*", "*_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL",
					      "ZE_AFFINITY_MASK", NULL };
	static const char *const identity[] = { HANDOVER_IDENTITY, NULL };
	char *equals = strchr(entry, '='), aside[64];

	if (!equals)
		return true;
	*equals = '\0';
	if (is_listed(entry, slurms) && strcmp(entry, "SLURM_JWT") != 0)
		return true;
	if (!is_listed(entry, identity))
		spank_unsetenv(spank, entry);
	*equals = '=';
	(void)snprintf(aside, sizeof(aside), HANDOVER_ASIDE "%zu", (*count)++);
	return spank_setenv(spank, aside, entry, 1) == ESPANK_SUCCESS;
}

/* Drops a variable that poses as one of the plugin's, and leaves only its name in @entry. */
static void drop_impostor(spank_t spank, char *entry)
{
	if (strncmp(entry, HANDOVER_PREFIX, strlen(HANDOVER_PREFIX)) != 0)
		return;
	entry[strcspn(entry, "=")] = '\0';
	spank_unsetenv(spank, entry);
}

bool force_set_aside(spank_t spank)
{
	size_t total = 0, count = 0;
	char **env = NULL, **copy;
	bool fits = true;

	if (spank_get_item(spank, S_JOB_ENV, &env) != ESPANK_SUCCESS || !env)
		return false;
	while (env[total])
		total++;
	copy = calloc(total + 1, sizeof(*copy));
	if (!copy)
		return false;
	for (size_t i = 0; i < total; i++)
		copy[i] = strdup(env[i]);
	for (size_t i = 0; i < total; i++)
		if (copy[i])
			drop_impostor(spank, copy[i]);
	for (size_t i = 0; i < total; i++) {
		fits = copy[i] && move_aside(spank, copy[i], &count) && fits;
		free(copy[i]);
	}
	free(copy);
	return spank_setenv(spank, "PATH", HANDOVER_PATH, 1) == ESPANK_SUCCESS && fits;
}

static bool file_holds(const char *path, const char *text)
{
	size_t length = strlen(text);
	struct stat st;
	char *data;
	bool same;
	int fd;

	if (stat(path, &st) < 0 || !S_ISREG(st.st_mode) || (size_t)st.st_size != length)
		return false;
	fd = open(path, O_RDONLY | O_CLOEXEC);
	data = calloc(length + 1, 1);
	same = !data || (fd_read_full(fd, data, length) > 0 && strcmp(data, text) == 0);
	free(data);
	fd_release(&fd);
	return same;
}

const char *force_obstacle(spank_t spank, int argc, char *const *argv)
{
	const char *found = job_getenv(spank, UNCONFINABLE_VARIABLE);

	if (found)
		return found;
	if (job_getenv(spank, "SLURM_CONTAINER"))
		return "--container";
	/* For an srun without the plugin: it sends the configuration's name, then its text. */
	return argc > 1 && file_holds(argv[0], argv[1]) ? "--multi-prog" : NULL;
}
