#include "chaperon/slurm/jobs.h"

#include <errno.h>
#include <time.h>

#include "base/mem.h"
#include "base/text.h"
#include "chaperon/slurm/cluster.h"
#include "chaperon/slurm/failed_jobs.h"
#include "chaperon/slurm/ids.h"

struct job_key {
	uint32_t id;
	job_info_t *job;
};

void jobs_free(struct jobs *jobs)
{
	for (size_t i = 0; i < jobs->message_count; i++)
		slurm_free_job_info_msg(jobs->messages[i]);
	free(jobs->messages);
	free(jobs->v);
	free(jobs->keys);
	*jobs = (struct jobs){ 0 };
}

static bool within(const struct policy *policy, enum scope scope, uid_t uid, const char *work_dir)
{
	if (uid != policy->uid)
		return false;
	return scope == SCOPE_USER ||
	       ledger_owner(policy, work_dir) >= (scope == SCOPE_JAIL ? OWNER_JAIL : OWNER_PROJECT);
}

bool scope_has(const struct policy *policy, uid_t uid, const char *work_dir)
{
	return within(policy, policy->slurm.scope, uid, work_dir);
}

static int compare_keys(const void *left, const void *right)
{
	const struct job_key *a = left, *b = right;

	if (a->id != b->id)
		return a->id < b->id ? -1 : 1;
	return (a->job > b->job) - (a->job < b->job);
}

/* Adds the records that are in @scope and new. The answers for two ids can overlap. */
static void index_jobs(struct jobs *jobs, enum scope scope, job_info_t *records, size_t count)
{
	const struct jobs before = *jobs;

	jobs->v = xcalloc(before.n + count + 1, sizeof(job_info_t *));
	jobs->keys = xcalloc(before.key_count + 2 * count + 1, sizeof(*jobs->keys));
	if (before.n) {
		memcpy(jobs->v, before.v, before.n * sizeof(job_info_t *));
		memcpy(jobs->keys, before.keys, before.key_count * sizeof(*jobs->keys));
	}
	for (size_t i = 0; i < count; i++) {
		job_info_t *job = &records[i];
		uint32_t group = job->array_job_id ? job->array_job_id : job->het_job_id;

		if (!within(jobs->policy, scope, job->user_id, job->work_dir) ||
		    jobs_find(&before, job->job_id))
			continue;
		jobs->v[jobs->n++] = job;
		jobs->keys[jobs->key_count++] = (struct job_key){ job->job_id, job };
		if (group && group != job->job_id)
			jobs->keys[jobs->key_count++] = (struct job_key){ group, job };
	}
	qsort(jobs->keys, jobs->key_count, sizeof(*jobs->keys), compare_keys);
	free(before.v);
	free(before.keys);
}

void jobs_adopt(struct jobs *jobs, const struct policy *policy, job_info_t *records, size_t count)
{
	jobs->policy = policy;
	index_jobs(jobs, policy->slurm.scope, records, count);
}

/* Returns 0 or Slurm's error number. */
static int fetch(struct jobs *jobs, enum scope scope, uint32_t id)
{
	const uint16_t flags = SHOW_ALL | SHOW_LOCAL;
	job_info_msg_t *message = NULL;
	int failed = id ? slurm_load_job(&message, id, flags) :
			  slurm_load_job_user(&message, jobs->policy->uid, flags);

	if (failed && id && errno == ESLURM_INVALID_JOB_ID)
		return 0;
	if (failed)
		return errno ? errno : SLURM_ERROR;
	if (message) {
		/* The elements are pointers. NOLINTNEXTLINE(bugprone-sizeof-expression) */
		*ARRAY_PUSH(jobs->messages, jobs->message_count) = message;
		index_jobs(jobs, scope, message->job_array, message->record_count);
	}
	return 0;
}

static int load(struct jobs *jobs, enum scope scope, const char *cluster, const uint32_t *ids,
		size_t count, struct err *err)
{
	auto_free char *name = xstrdup(cluster);
	void *records = NULL;
	int error = 0;

	if (slurm_ready(err) < 0)
		return -1;
	if (name && !streq(name, site_cluster_name())) {
		records = slurmdb_get_info_cluster(name);
		if (!records || !(working_cluster_rec = slurm_list_pop(records)))
			return err_set(err, "Slurm's database has no cluster named %s", cluster);
	}
	for (size_t i = 0; i < count && !error; i++)
		error = fetch(jobs, scope, ids[i]);
	if (working_cluster_rec)
		slurmdb_destroy_cluster_rec(take_ptr(&working_cluster_rec));
	if (records)
		slurm_list_destroy(records);
	if (error) {
		err_set(err, "cannot look up your jobs: %s", slurm_strerror(error));
		err->errnum = error;
		return -1;
	}
	failed_jobs_note(jobs);
	return 0;
}

int jobs_load(struct jobs *jobs, const struct policy *policy, const char *cluster, uint32_t id,
	      struct err *err)
{
	jobs->policy = policy;
	return load(jobs, policy->slurm.scope, cluster, &id, 1, err);
}

int jobs_load_each(struct jobs *jobs, const struct policy *policy, const char *cluster,
		   const uint32_t *ids, size_t count, struct err *err)
{
	if (!count || count > JOBS_SINGLY_MAX)
		return jobs_load(jobs, policy, cluster, 0, err);
	jobs->policy = policy;
	return load(jobs, policy->slurm.scope, cluster, ids, count, err);
}

int jobs_load_project(struct jobs *jobs, const struct policy *policy, const char *cluster,
		      struct err *err)
{
	jobs->policy = policy;
	return load(jobs, SCOPE_PROJECT, cluster, &(uint32_t){ 0 }, 1, err);
}

job_info_t *jobs_next(const struct jobs *jobs, uint32_t id, size_t *position)
{
	size_t low = *position, high = low ? low : jobs->key_count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (jobs->keys[middle].id < id)
			low = middle + 1;
		else
			high = middle;
	}
	if (low >= jobs->key_count || jobs->keys[low].id != id)
		return NULL;
	*position = low + 1;
	return jobs->keys[low].job;
}

job_info_t *jobs_find(const struct jobs *jobs, uint32_t id)
{
	size_t position = 0;
	job_info_t *job;

	while ((job = jobs_next(jobs, id, &position)) && job->job_id != id)
		;
	return job;
}

bool job_is_active(const job_info_t *job)
{
	return (job->job_state & JOB_STATE_BASE) <= JOB_SUSPENDED;
}

int64_t job_task_count(const job_info_t *job)
{
	int64_t count = job->array_task_str ? task_list_count(job->array_task_str) : 1;

	return count < 1 ? 1 : count;
}

bool job_has_task(const job_info_t *job, uint32_t task)
{
	if (job->array_task_str)
		return task_list_has(job->array_task_str, task);
	return job->array_job_id && job->array_task_id == task;
}

/* Asked for a later component, slurmctld sends that one alone. */
static char *list_nodes(const struct jobs *jobs, const job_info_t *job)
{
	auto_strv struct strv lists = { 0 };

	if (!job->nodes || (job->het_job_id && job->het_job_id != job->job_id))
		return NULL;
	for (size_t i = 0; i < jobs->n; i++)
		if (jobs->v[i]->nodes &&
		    (jobs->v[i] == job || jobs->v[i]->het_job_id == job->job_id))
			strv_push(&lists, jobs->v[i]->nodes);
	return strv_join(&lists, ",");
}

int scope_may_join(const struct policy *policy, const char *id, char **nodes, struct err *err)
{
	auto_jobs struct jobs jobs = { 0 };
	const job_info_t *job = NULL;
	struct job_ref ref;

	if (job_ref_parse(&ref, id)) {
		if (jobs_load(&jobs, policy, NULL, ref.id, err) < 0)
			return -1;
		job = job_ref_find(&ref, &jobs);
	}
	if (!job) {
		err_set(err, "%s", slurm_strerror(ESLURM_INVALID_JOB_ID));
		err->errnum = ESRCH;
		return -1;
	}
	if (ledger_owner(policy, job->work_dir) < OWNER_PROJECT) {
		err_set(err, "job %s was not started from this project's sandbox", id);
		return err_remedy(err, "make an allocation here with salloc, and use its id");
	}
	str_replace(nodes, list_nodes(&jobs, job));
	return 0;
}

struct queued {
	struct strv clusters; /* those that answered */
	struct strv entries;  /* sorted */
};

static int compare_strings(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

static void add_queued(struct queued *queued, const struct policy *policy, const char *cluster)
{
	auto_jobs struct jobs jobs = { 0 };
	struct err ignored = { 0 };

	if (jobs_load_project(&jobs, policy, cluster, &ignored) < 0)
		return;
	strv_push(&queued->clusters, cluster);
	for (size_t i = 0; i < jobs.n; i++)
		strv_push(&queued->entries, jobs.v[i]->work_dir);
}

static bool entry_in_use(const char *entry, const struct ledger_record *record, void *context)
{
	const struct queued *queued = context;

	if (bsearch(&entry, strv_array(&queued->entries), queued->entries.n, sizeof(char *),
		    compare_strings))
		return true;
	/* Clusters can share a home. Leave another one's entries to a jail that can ask it. */
	return record && record->cluster && !strv_has(&queued->clusters, record->cluster);
}

void scope_tidy(const struct policy *policy)
{
	struct queued queued = { 0 };
	int64_t now = time(NULL);
	struct err ignored = { 0 };

	if (slurm_ready(&ignored) < 0 || !ledger_claim_tidy(policy, now))
		return;
	add_queued(&queued, policy, site_cluster_name());
	if (queued.clusters.n) {
		rules_each(cluster, &policy->slurm.clusters)
			add_queued(&queued, policy, cluster->value);
		if (queued.entries.n)
			qsort(queued.entries.v, queued.entries.n, sizeof(char *), compare_strings);
		ledger_tidy(policy, now, entry_in_use, &queued);
	}
	strv_free(&queued.clusters);
	strv_free(&queued.entries);
}
