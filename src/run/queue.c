/*
 * Runs outside, as the user. A job's WorkDir says whose it is, and no jail can choose that. Its
 * name is the jail's text, so fields end with a mark that is newer than any job.
 */
#include "run/queue.h"

#include <ctype.h>
#include <errno.h>
#include <time.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "job/ledger.h"
#include "policy/audit.h"
#include "policy/clients.h"
#include "policy/helper_env.h"
#include "policy/load.h"
#include "run/running.h"

#define CLIENT_TIMEOUT_MS 60000
#define OUTPUT_MAX ((size_t)256 << 20)
#define MARK_BYTES 8
#define IDS_PER_CALL 1000
#define CLOCK_SLACK_SECONDS 300	     /* as munge allows */
#define FORCED_SECONDS (31 * 86400L) /* longer than sites let a job run */

/* The first holds whatever was printed between two rows, and then the job's own number. */
enum field {
	FIELD_ID = 1,
	FIELD_STATE,
	FIELD_NODES,
	FIELD_NAME,
	FIELD_WORK_DIR,
	FIELD_SUBMITTED,
	FIELDS,
};

void queue_free(struct queue *queue)
{
	for (struct queued_job *job = queue->v; job && job < queue->v + queue->n; job++) {
		free(job->id);
		free(job->cluster);
		free(job->state);
		free(job->nodes);
		free(job->name);
		free(job->jail);
		free(job->project_state);
	}
	free(queue->v);
	*queue = (struct queue){ 0 };
}

int queue_prepare(struct policy *policy, char *const *env, struct err *err)
{
	/* Jobs may be older than a config that turns Slurm off. */
	policy->slurm.enabled = true;
	if (clients_find(policy, env, err) < 0)
		return -1;
	clients_check_env(policy);
	return 0;
}

static int run_client(const struct policy *policy, struct strv *argv, const char *cluster,
		      struct buf *out, struct err *err)
{
	auto_free char *path = clients_real_path(policy, argv->v[0]);
	auto_strv struct strv env = { 0 };
	int status;

	if (cluster)
		strv_pushf(argv, "--clusters=%s", cluster);
	helper_env_make(&env, policy, NULL);
	env_set(&env, "SLURM_TIME_FORMAT", "%s");
	/* The user can trace a client, so it must not have the terminal of root's --user. */
	status = spawn_capture(
		&(struct spawn){ .path = path, .argv = argv->v, .env = env.v, .new_session = true },
		out, OUTPUT_MAX, CLIENT_TIMEOUT_MS, err);
	if (status > 0)
		return err_set(err, "%s failed with status %d", path, status_to_exit(status));
	return status;
}

static struct queued_job *push_job(struct queue *queue, const char *cluster, char *const *fields)
{
	struct queued_job *job = ARRAY_PUSH(queue->v, queue->n);

	job->id = xstrdup(fields[FIELD_ID]);
	job->cluster = xstrdup(cluster);
	job->state = xstrdup(fields[FIELD_STATE]);
	job->nodes = xstrdup(fields[FIELD_NODES]);
	job->name = xstrdup(fields[FIELD_NAME]);
	return job;
}

/* A WorkDir is PROJECT_STATE/jobs/DAY/JAIL-NONCE, in one of the directories @states. */
static void add_job(struct queue *queue, const struct strv *states,
		    const struct queue_filter *filter, const char *cluster, char *const *fields)
{
	const char *entry = fields[FIELD_WORK_DIR], *name = path_base(entry);
	auto_free char *owner = NULL;
	struct queued_job *job;

	strv_each(state, states)
		if (!owner && *entry &&
		    ledger_entry_length(&(struct policy){ .state_dir = *state }, entry,
					strlen(entry)) == strlen(entry))
			owner = xstrdup(entry);
	for (int up = 0; owner && up < 3; up++)
		str_replace(&owner, path_parent(owner));
	if (!owner || (filter->jail && !starts_with(name, filter->jail)) ||
	    (filter->project_state && !streq(path_base(owner), path_base(filter->project_state))) ||
	    !isdigit((unsigned char)*fields[FIELD_ID]))
		return;
	job = push_job(queue, cluster, fields);
	job->jail = xstrndup(name, strcspn(name, "-"));
	job->project_state = take_ptr(&owner);
}

/* A number may have been given out again since. */
static bool was_seen(struct json_object *seen, const char *cluster, char *const *fields)
{
	const char *line = strrchr(fields[0], '\n');
	auto_free char *key = xasprintf("%s %s", line ? line + 1 : fields[0], cluster ?: "");
	unsigned long long submitted;

	return text_to_uint(fields[FIELD_SUBMITTED], INT64_MAX, &submitted) &&
	       (int64_t)submitted <= json_get_int(seen, key, 0) + CLOCK_SLACK_SECONDS;
}

static int ask_cluster(struct queue *queue, const struct policy *policy,
		       const struct queue_filter *filter, const char *cluster, struct err *err)
{
	auto_free char *random = text_random_hex(MARK_BYTES);
	auto_free char *mark = xasprintf("|%s|", random);
	auto_strv struct strv argv = { 0 }, fields = { 0 }, states = { 0 };
	auto_buf struct buf out = { 0 };

	strv_split(&argv, "squeue --noheader --all", " ");
	strv_pushf(&argv, "--user=%u", policy->uid);
	strv_pushf(&argv, "--format=%%A%s%%i%s%%T%s%%N%s%%j%s%%Z%s%%V%s", mark, mark, mark, mark,
		   mark, mark, mark);
	if (run_client(policy, &argv, cluster, &out, err) < 0) {
		err_prefix(err, "cannot ask %s for the jails' jobs", cluster ?: "Slurm");
		return err_remedy(err, "try again when squeue works");
	}
	running_state_dirs(policy, &states);
	for (const char *at = buf_str(&out), *end; (end = strstr(at, mark));
	     at = end + strlen(mark)) {
		strv_take(&fields, xstrndup(at, (size_t)(end - at)));
		if (fields.n < FIELDS)
			continue;
		if (!filter->seen)
			add_job(queue, &states, filter, cluster, fields.v);
		else if (was_seen(filter->seen, cluster, fields.v))
			push_job(queue, cluster, fields.v)->project_state =
				xstrdup(policy->project_state);
		strv_free(&fields);
	}
	return 0;
}

int queue_list(struct queue *queue, const struct policy *policy, const struct queue_filter *filter,
	       struct err *err)
{
	int result;

	if (!policy->slurm.enabled) {
		err_set(err, "cannot ask Slurm for the jails' jobs: this host has no squeue");
		return err_remedy(err, "run this on a host that has Slurm's clients");
	}
	result = ask_cluster(queue, policy, filter, NULL, err);
	rules_each(cluster, &policy->slurm.clusters)
		if (ask_cluster(queue, policy, filter, cluster->value, err) < 0)
			result = -1;
	return result;
}

int queue_of_project(struct queue *queue, const struct policy *policy, struct err *err)
{
	if (!ledger_was_used(policy->project_state))
		return 0;
	return queue_list(queue, policy,
			  &(struct queue_filter){ .project_state = policy->project_state }, err);
}

struct forced_jobs {
	const struct policy *policy;
	struct json_object *seen;
};

static bool note_forced(struct json_object *record, void *context)
{
	const struct forced_jobs *forced = context;
	const char *cluster = "";
	auto_free char *key = NULL;

	if (!json_get_bool(record, "forced") || !json_get_str(record, "job"))
		return true;
	rules_each(rule, &forced->policy->slurm.clusters)
		if (streq(rule->value, json_get_str(record, "cluster") ?: ""))
			cluster = rule->value;
	key = xasprintf("%s %s", json_get_str(record, "job"), cluster);
	json_add_int(forced->seen, key, audit_time(record));
	return true;
}

/* Such a job keeps its own WorkDir, so only the log says whose it is. */
int queue_of_forced(struct queue *queue, const struct policy *policy, struct err *err)
{
	auto_json struct json_object *seen = json_object_new_object();
	struct forced_jobs forced = { policy, seen };

	if (audit_read(policy, time(NULL) - FORCED_SECONDS, note_forced, &forced, err) < 0)
		return -1;
	if (!json_object_object_length(seen))
		return 0;
	return queue_list(queue, policy, &(struct queue_filter){ .seen = seen }, err);
}

static bool same_cluster(const struct queued_job *a, const struct queued_job *b)
{
	return streq(a->cluster ?: "", b->cluster ?: "");
}

void queue_cancel(const struct queue *queue, const struct policy *policy)
{
	for (size_t at = 0; at < queue->n;) {
		const struct queued_job *first = &queue->v[at];
		auto_strv struct strv argv = { 0 };
		auto_buf struct buf out = { 0 };
		struct err ignored;

		strv_split(&argv, "scancel --quiet", " ");
		/* The leading number names the whole of an array or a heterogeneous job. */
		for (; at < queue->n && argv.n < IDS_PER_CALL && same_cluster(first, &queue->v[at]);
		     at++) {
			const char *id = queue->v[at].id;
			auto_free char *whole = xstrndup(id, strspn(id, "0123456789"));

			if (!strv_has(&argv, whole))
				strv_push(&argv, whole);
		}
		(void)run_client(policy, &argv, first->cluster, &out, &ignored);
	}
}
