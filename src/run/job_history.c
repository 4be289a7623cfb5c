/*
 * Runs outside, as the user. A job's WorkDir says whose it is, and no jail can choose that. Names,
 * commands and logs are the jail's text: none is opened, and fields end with a mark newer than any.
 */
#include "run/job_history.h"

#include <fcntl.h>
#include <glob.h>
#include <time.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "job/ledger.h"
#include "job/pattern.h"
#include "job/summary.h"
#include "policy/clients.h"
#include "policy/helper_env.h"

#define OUTPUT_MAX ((size_t)256 << 20)
#define MARK_BYTES 8
#define CLOCK_SLACK_SECONDS 600
#define DIGITS "0123456789"

/* The first holds whatever was printed between two rows. */
enum field {
	FIELD_NUMBER = 1,
	FIELD_ID,
	FIELD_STATE,
	FIELD_ELAPSED,
	FIELD_SUBMIT,
	FIELD_TRES,
	FIELD_NAME,
	FIELD_ENTRY,
	FIELDS,
};

static const char *const queue_columns[FIELDS] = { "JobID",	 "JobID",    "JobArrayID",
						   "State",	 "TimeUsed", "SubmitTime",
						   "tres-alloc", "Name",     "WorkDir" };
#define ACCOUNTING_COLUMNS "JobIDRaw,JobIDRaw,JobID,State,Elapsed,Submit,AllocTRES,JobName,WorkDir"

struct tally {
	const struct job_history *history;
	struct json_object *jobs;   /* by ledger entry */
	struct json_object *latest; /* "NUMBER ENTRY" -> when its latest run was submitted */
	char *mark;
	bool saw_gpus;
};

void job_history_init(struct job_history *history, const struct policy *policy,
		      const struct run *run, int timeout_ms)
{
	*history = (struct job_history){ .policy = policy,
					 .run = run,
					 .timeout_ms = timeout_ms,
					 .submitted = json_object_new_object(),
					 .statuses = json_object_new_object() };
}

void job_history_free(struct job_history *history)
{
	json_object_put(history->submitted);
	json_object_put(history->statuses);
}

void job_history_note(struct job_history *history, struct json_object *record)
{
	static const char *const submitters[] = { "sbatch", "srun", "salloc", NULL };
	const char *event = json_get_str(record, "event") ?: "", *job = json_get_str(record, "job");

	if (text_matches(json_get_str(record, "command") ?: "", submitters) &&
	    !streq(json_get_str(record, "verdict") ?: "", "refused")) {
		history->used_slurm = true;
		if (job && streq(event, "result"))
			json_add_str(history->submitted, job, json_get_str(record, "entry") ?: "");
	}
	if (job && streq(event, "end"))
		json_add_int(history->statuses, job, json_get_int(record, "status", -1));
}

static int ask(const struct job_history *history, const struct strv *argv, struct buf *out,
	       struct err *err)
{
	auto_free char *path = clients_real_path(history->policy, argv->v[0]);
	auto_strv struct strv env = { 0 };
	int status;

	helper_env_make(&env, history->policy, NULL);
	env_set(&env, "SLURM_BITSTR_LEN", "0");
	status = spawn_capture(
		&(struct spawn){ .path = path, .argv = argv->v, .env = env.v, .new_session = true },
		out, OUTPUT_MAX, history->timeout_ms, err);
	if (status > 0)
		return err_set(err, "%s failed with status %d", path, status_to_exit(status));
	return status;
}

/* [[DAYS-]HOURS:]MINUTES:SECONDS */
static int64_t seconds_in(const char *text)
{
	const char *dash = strchr(text, '-');
	int64_t seconds = 0;

	for (const char *part = dash ? dash + 1 : text; part; part = strchr(part, ':')) {
		part += *part == ':';
		seconds = seconds * 60 + strtol(part, NULL, 10);
	}
	return seconds + (dash ? strtol(text, NULL, 10) * 86400 : 0);
}

static int64_t amount_in(const char *tres, const char *prefix)
{
	auto_strv struct strv items = { 0 };

	strv_split(&items, tres, ",");
	strv_each(item, &items)
		if (starts_with(*item, prefix))
			return strtol(*item + strlen(prefix), NULL, 10);
	return 0;
}

/* One row stands for all the tasks of an array that have not started: 12_[1,4-9:2%3]. */
static int64_t tasks_in(const char *id)
{
	const char *at = strchr(id, '[');
	int64_t count = 0;

	while (at && (*at == '[' || *at == ',')) {
		char *end;
		long first = strtol(at + 1, &end, 10);
		long last = *end == '-' ? strtol(end + 1, &end, 10) : first;
		long step = *end == ':' ? strtol(end + 1, &end, 10) : 1;

		count += (last - first) / (step > 0 ? step : 1) + 1;
		at = end;
	}
	return count > 0 ? count : 1;
}

static void add_to(struct json_object *object, const char *key, int64_t amount)
{
	json_add_int(object, key, json_get_int(object, key, 0) + amount);
}

/* What only the job's nodes could fill in stays a pattern. */
static void add_log(struct json_object *job, const char *key, const char *pattern, bool batch,
		    const struct strv *env)
{
	auto_free char *path = NULL;

	if (pattern && !pattern_uses(pattern, batch ? "NrS" : "NrSntsJ"))
		path = pattern_file_name(pattern, env->v, batch, FIRST_RELEASE_WITH_LAST_DIGIT);
	json_add_text(job, key, path ?: pattern);
}

static struct json_object *read_summary(const char *entry)
{
	auto_free char *path = path_join(entry, SUMMARY_FILE);
	auto_buf struct buf text = { 0 };
	struct err ignored;

	if (file_read(AT_FDCWD, path, &text, LEDGER_FILE_MAX) < 0)
		return NULL;
	return json_parse(buf_str(&text), text.len, &ignored);
}

/* Adds the command, and the logs of the task with @number and @id. */
static void add_request(struct json_object *job, const char *entry, const char *number,
			const char *id)
{
	__attribute__((cleanup(ledger_record_free))) struct ledger_record record = { 0 };
	auto_json struct json_object *summary = read_summary(entry);
	const char *task = strchr(id, '_');
	auto_strv struct strv env = { 0 };
	struct err ignored;
	bool batch;

	if (ledger_read(entry, &record, &ignored) < 0)
		return;
	batch = streq(record.client ?: "", "sbatch");
	json_add_text(job, "command", record.submit_line ?: record.command);
	json_add_text(job, "directory", record.work_dir);
	env_set(&env, "SLURM_JOB_ID", number);
	env_set(&env, "SLURM_JOB_NAME", json_get_str(job, "name") ?: "%x");
	if (task) {
		env_setf(&env, "SLURM_ARRAY_JOB_ID", "%.*s", (int)(task - id), id);
		task += strcspn(task, DIGITS);
		env_setf(&env, "SLURM_ARRAY_TASK_ID", "%.*s", (int)strspn(task, DIGITS), task);
	}
	add_log(job, "stdout", json_get_str(summary, "stdout") ?: record.std_out, batch, &env);
	add_log(job, "stderr", json_get_str(summary, "stderr") ?: record.std_err, batch, &env);
}

static struct json_object *new_job(struct json_object *jobs, const char *key, const char *id)
{
	struct json_object *job = json_object_new_object();
	auto_free char *whole = xstrndup(id, strcspn(id, "_"));

	json_add_text(job, "job", whole);
	json_object_object_add(job, "states", json_object_new_object());
	json_object_object_add(jobs, key, job);
	return job;
}

static void add_task(struct tally *tally, struct json_object *job, char *const *fields)
{
	struct json_object *states = json_get(job, "states", json_type_object);
	/* Accounting says "CANCELLED by 1000". */
	auto_free char *state = xstrndup(fields[FIELD_STATE], strcspn(fields[FIELD_STATE], " "));
	int64_t status = json_get_int(tally->history->statuses, fields[FIELD_NUMBER], -1);

	/* Of an array's logs, a failed task's is the one to read. */
	if (!json_object_object_length(states) ||
	    (status > 0 && json_get_int(job, "status", 0) == 0)) {
		add_request(job, fields[FIELD_ENTRY], fields[FIELD_NUMBER], fields[FIELD_ID]);
		if (status >= 0 && !streq(state, "RUNNING") && !streq(state, "PENDING"))
			json_add_int(job, "status", status);
	}
	add_to(states, state, tasks_in(fields[FIELD_ID]));
}

/* Rows come newest first. Each run of a requeued job counts its hours, and the last its state. */
static void add_row(struct tally *tally, char *const *fields)
{
	const struct job_history *history = tally->history;
	const char *entry = fields[FIELD_ENTRY];
	auto_free char *key = xasprintf("%s %s", fields[FIELD_NUMBER], entry);
	const char *latest = json_get_str(tally->latest, key);
	int64_t seconds = seconds_in(fields[FIELD_ELAPSED]);
	int64_t gpus = amount_in(fields[FIELD_TRES], "gres/gpu=");
	struct json_object *job = json_get(tally->jobs, entry, json_type_object);

	if (ledger_owner(history->policy, entry) < OWNER_PROJECT ||
	    !starts_with(path_base(entry), history->run->jail) ||
	    (latest && strcmp(fields[FIELD_SUBMIT], latest) >= 0))
		return;
	if (!job) {
		job = new_job(tally->jobs, entry, fields[FIELD_ID]);
		json_add_text(job, "name", fields[FIELD_NAME]);
	}
	if (!latest) {
		add_task(tally, job, fields);
		json_add_str(tally->latest, key, fields[FIELD_SUBMIT]);
	}
	add_to(job, "cpu_seconds", seconds * amount_in(fields[FIELD_TRES], "cpu="));
	add_to(job, "gpu_seconds", seconds * gpus);
	tally->saw_gpus |= gpus > 0;
}

static int add_rows(struct tally *tally, struct strv *argv, const char *cluster, struct err *err)
{
	auto_strv struct strv fields = { 0 };
	auto_buf struct buf out = { 0 };

	strv_pushf(argv, "--user=%u", tally->history->policy->uid);
	if (cluster)
		strv_pushf(argv, "--clusters=%s", cluster);
	if (ask(tally->history, argv, &out, err) < 0)
		return -1;
	for (const char *at = buf_str(&out), *end; (end = strstr(at, tally->mark));
	     at = end + strlen(tally->mark))
		strv_take(&fields, xstrndup(at, (size_t)(end - at)));
	for (size_t row = fields.n / FIELDS; row-- > 0;)
		add_row(tally, fields.v + row * FIELDS);
	return 0;
}

/* A site need not have accounting. */
static int ask_cluster(struct tally *tally, const char *cluster, struct err *err)
{
	const long long age = time(NULL) - tally->history->run->started;
	auto_strv struct strv queue = { 0 }, accounting = { 0 };
	auto_buf struct buf format = { 0 };
	struct err ignored;

	for (size_t i = 0; i < FIELDS; i++)
		buf_addf(&format, "%s%s:%s", i ? "," : "--Format=", queue_columns[i], tally->mark);
	strv_split(&queue, "squeue --noheader --all --states=all", " ");
	strv_push(&queue, buf_str(&format));
	if (add_rows(tally, &queue, cluster, err) < 0)
		return err_prefix(err, "cannot ask %s about the jobs", cluster ?: "Slurm");
	strv_split(&accounting,
		   "sacct --noheader --allocations --duplicates --parsable --endtime=now+60 "
		   "--format=" ACCOUNTING_COLUMNS,
		   " ");
	strv_pushf(&accounting, "--delimiter=%s", tally->mark);
	strv_pushf(&accounting, "--starttime=now-%lld", age + CLOCK_SLACK_SECONDS);
	(void)add_rows(tally, &accounting, cluster, &ignored);
	return 0;
}

/* Slurm names a job's GPUs only where the site accounts for them. */
static bool counts_gpus(const struct tally *tally)
{
	auto_strv struct strv argv = { 0 };
	auto_buf struct buf out = { 0 };
	const char *line;
	struct err ignored;

	strv_split(&argv, "scontrol show config", " ");
	if (tally->saw_gpus || ask(tally->history, &argv, &out, &ignored) < 0)
		return tally->saw_gpus;
	line = strstr(buf_str(&out), "\nAccountingStorageTRES");
	return line && memmem(line, 1 + strcspn(line + 1, "\n"), "gres/gpu", strlen("gres/gpu"));
}

/* Without the entry's @name, as in an older log, a batch job's entry has Slurm's own file. */
static void add_forgotten(struct tally *tally, const char *id, const char *name)
{
	const struct job_history *history = tally->history;
	struct json_object *job = new_job(tally->jobs, id, id);
	int64_t status = json_get_int(history->statuses, id, -1);
	auto_buf struct buf pattern = { 0 };
	glob_t found = { 0 };

	add_to(json_get(job, "states", json_type_object), "UNKNOWN", 1);
	if (status >= 0)
		json_add_int(job, "status", status);
	for (const char *c = history->policy->project_state; *c; c++)
		buf_addf(&pattern, "%s%c", strchr("*?[\\", *c) ? "\\" : "", *c);
	if (name[0] && !name[strspn(name, DIGITS "abcdef-")])
		buf_addf(&pattern, "/jobs/*/%s/" LEDGER_RECORD, name);
	else
		buf_addf(&pattern, "/jobs/*/%s-*/out.%s", history->run->jail, id);
	if (!id[strspn(id, DIGITS)] && glob(buf_str(&pattern), 0, NULL, &found) == 0) {
		auto_free char *entry = path_parent(found.gl_pathv[0]);

		add_request(job, entry, id, id);
	}
	globfree(&found);
}

static void find_forgotten(struct tally *tally)
{
	auto_json struct json_object *known = json_object_new_object();

	json_object_object_foreach(tally->latest, key, submitted) {
		auto_free char *number = xstrndup(key, strcspn(key, " "));

		(void)submitted;
		json_add_bool(known, number, true);
	}
	json_object_object_foreach(tally->history->submitted, id, entry) {
		if (!json_get_bool(known, id))
			add_forgotten(tally, id, json_as_str(entry));
	}
}

static int by_id(const void *first, const void *second)
{
	return strverscmp(json_get_str(*(struct json_object *const *)first, "job") ?: "",
			  json_get_str(*(struct json_object *const *)second, "job") ?: "");
}

int job_history_list(const struct job_history *history, struct json_object *jobs, struct err *err)
{
	auto_json struct json_object *found = json_object_new_object();
	auto_json struct json_object *latest = json_object_new_object();
	auto_free char *random = text_random_hex(MARK_BYTES);
	auto_free char *mark = xasprintf("|%s|", random);
	struct tally tally = { history, found, latest, mark, false };
	bool with_gpus;
	int result;

	if (!history->used_slurm)
		return 0;
	result = history->policy->slurm.enabled ?
			 ask_cluster(&tally, NULL, err) :
			 err_set(err, "cannot ask Slurm about the jobs: this host has no squeue");
	rules_each(cluster, &history->policy->slurm.clusters)
		if (result == 0)
			result = ask_cluster(&tally, cluster->value, err);
	with_gpus = result == 0 ? counts_gpus(&tally) : tally.saw_gpus;
	find_forgotten(&tally);
	json_object_object_foreach(found, entry, job) {
		(void)entry;
		if (!with_gpus)
			json_object_object_del(job, "gpu_seconds");
		json_object_array_add(jobs, json_object_get(job));
	}
	json_object_array_sort(jobs, by_id);
	return result;
}
