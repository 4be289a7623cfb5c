/*
 * scontrol's commands that change a job. Whatever the scope, they reach only jailed jobs: any other
 * would run again, or sooner, or differently, outside the sandbox and from files that it can write.
 */
#include "base/mem.h"
#include "base/text.h"
#include "chaperon/budget/budget.h"
#include "chaperon/grammar/value.h"
#include "chaperon/query/keyword.h"
#include "chaperon/query/scontrol.h"

#define TARGETS_MAX (1 << 22)

/* The jobs that a command names. */
struct targets {
	struct jobs jobs;
	struct strv words; /* as the user wrote them */
	struct strv ids;   /* for the real client */
	const job_info_t **v;
	size_t n;
};

static void targets_free(struct targets *targets)
{
	jobs_free(&targets->jobs);
	strv_free(&targets->words);
	strv_free(&targets->ids);
	free(targets->v);
}
#define auto_targets __attribute__((cleanup(targets_free)))

static const char *after(const char *word, const char *prefix)
{
	return strncasecmp(word, prefix, strlen(prefix)) == 0 ? word + strlen(prefix) : NULL;
}

static void add_words(struct targets *targets, const char *list)
{
	const char *bare = after(list, "JobId=");
	size_t before = targets->words.n;

	if (!bare)
		bare = after(list, "Job=");
	job_ids_split(&targets->words, bare ? bare : list);
	if (targets->words.n == before)
		strv_push(&targets->words, list);
}

/* Fetches the jobs of the words so far and of @dependency; @all if some go by their name. */
static int load(struct targets *targets, const struct command *command, bool all,
		const char *dependency, struct err *err)
{
	if (job_ids_load(&targets->jobs, command->query->policy, command->cluster,
			 all ? NULL : &targets->words, all ? NULL : dependency, err) < 0)
		return query_load_failed("slurm_load_jobs error", err);
	return 0;
}

static void add_named(struct targets *targets, const char *name, bool pending_tasks_only)
{
	for (size_t i = 0; i < targets->jobs.n; i++) {
		const job_info_t *job = targets->jobs.v[i];
		bool pending = (job->job_state & JOB_STATE_BASE) == JOB_PENDING;

		if (!job->name || !streq(job->name, name) || !job_is_active(job) ||
		    (job->array_job_id && pending_tasks_only && !pending))
			continue;
		if (job->array_task_str)
			strv_pushf(&targets->words, "%u_[%.*s]", job->array_job_id,
				   (int)strcspn(job->array_task_str, "%"), job->array_task_str);
		else if (job->array_job_id)
			strv_pushf(&targets->words, "%u_%u", job->array_job_id, job->array_task_id);
		else
			strv_pushf(&targets->words, "%u", job->job_id);
	}
}

/* Turns the words into ids and records, and refuses if any is not a jailed job. */
static int resolve(struct targets *targets, const struct command *command, struct err *err)
{
	struct query *query = command->query;
	auto_free char *complaint = xasprintf("%s for job ", slurm_strerror(ESLURM_INVALID_JOB_ID));

	if (job_ids_scope(&targets->ids, &targets->words, &targets->jobs, &query->rewrite.decoys,
			  complaint, err) < 0 ||
	    budget_request_ids(&targets->jobs, targets->ids.n, err) < 0)
		return -1;
	strv_each(word, &targets->words) {
		const job_info_t *job;
		size_t position = 0;
		struct job_ref ref;

		job_ref_parse(&ref, *word);
		while ((job = jobs_next(&targets->jobs, ref.id, &position))) {
			if (ledger_owner(query->policy, job->work_dir) == OWNER_UNJAILED) {
				err_set(err, "`%s` is refused: job %u runs outside the sandbox",
					command->name, job->job_id);
				return err_remedy(err, "run it from an ordinary shell");
			}
			/* What is done to the leading component is done to them all. */
			if (!job_ref_covers(&ref, job) && !job->het_job_id)
				continue;
			targets->v = array_grow(targets->v, targets->n, sizeof(job_info_t *));
			targets->v[targets->n++] = job;
		}
		if (targets->n > TARGETS_MAX) {
			err_set(err, "the ids name more than %d jobs", TARGETS_MAX);
			return err_remedy(err, "name each job once");
		}
	}
	json_add_strv(query->request->audit, "jobs", &targets->words);
	if (query->rewrite.decoys.n)
		output_rewrite(query);
	return 0;
}

static int check_budget(const struct targets *targets, const struct command *command,
			struct job_change *change, struct err *err)
{
	change->cluster = command->cluster;
	change->jobs = targets->v;
	change->count = targets->n;
	return budget_change(command->query->request, change, err);
}

static int too_few(const struct command *command, struct err *err)
{
	return err_verbatim(err, 1, "too few arguments for keyword:%s", command->name);
}

int control_hold(const struct command *command, struct err *err)
{
	auto_targets struct targets targets = { 0 };
	auto_strv struct strv names = { 0 };

	if (!command->count)
		return too_few(command, err);
	for (size_t i = 0; i < command->count; i++) {
		const char *name = after(command->args[i], "Name=");

		if (!name)
			name = after(command->args[i], "JobName=");
		if (name)
			strv_push(&names, name);
		else
			add_words(&targets, command->args[i]);
	}
	if (load(&targets, command, names.n, NULL, err) < 0)
		return -1;
	strv_each(name, &names)
		add_named(&targets, *name, true);
	if (resolve(&targets, command, err) < 0)
		return -1;
	/* scontrol is silent about a name that no job has. */
	return targets.ids.n ? command_run(command, &targets.ids, err) : 0;
}

int control_requeue(const struct command *command, struct err *err)
{
	auto_targets struct targets targets = { 0 };
	auto_strv struct strv words = { 0 };
	struct job_change change = { .requeue = true };
	size_t i = 0;

	for (; i < command->count; i++) {
		const char *state = after(command->args[i], "State=");
		const char *word = state ? state : command->args[i];

		if (!state && keyword_matches(word, strlen(word), "Incomplete", 1))
			strv_push(&words, "Incomplete");
		else if (state &&
			 (strcasecmp(word, "SpecialExit") == 0 || strcasecmp(word, "SE") == 0))
			strv_push(&words, "State=SpecialExit");
		else
			break;
	}
	for (; i < command->count; i++)
		add_words(&targets, command->args[i]);
	if (!targets.words.n)
		return too_few(command, err);
	if (budget_take_turn(command->query->policy, err) < 0 ||
	    load(&targets, command, false, NULL, err) < 0 || resolve(&targets, command, err) < 0 ||
	    check_budget(&targets, command, &change, err) < 0)
		return -1;
	strv_extend(&words, targets.ids.v);
	return command_run(command, &words, err);
}

int control_notify(const struct command *command, struct err *err)
{
	auto_targets struct targets targets = { 0 };

	if (command->count < 2)
		return too_few(command, err);
	strv_push(&targets.words, command->args[0]);
	if (load(&targets, command, false, NULL, err) < 0 || resolve(&targets, command, err) < 0)
		return -1;
	for (size_t i = 1; i < command->count; i++) {
		if (!is_text(command->args[i]))
			return err_set(err,
				       "the message is too long, or holds a control character");
		strv_push(&targets.ids, command->args[i]);
	}
	return command_run(command, &targets.ids, err);
}

enum key_kind {
	KEY_PLAIN,
	KEY_SIZE, /* changes what the job is given */
	KEY_JOB,
	KEY_NAME,
	KEY_TIME_LIMIT,
	KEY_END_TIME,
	KEY_PARTITION,
	KEY_ACCOUNT,
	KEY_QOS,
	KEY_DEPENDENCY,
	KEY_MAIL,
	KEY_NODES,
	KEY_REFUSED_PATH,
	KEY_REFUSED_RESIZE,
	KEY_REFUSED_OTHER,
};

/* In scontrol's own order, which decides what a short prefix means. */
static const struct key {
	const char *name;
	size_t least;
	enum key_kind kind;
} keys[] = {
	{ "JobId", 3, KEY_JOB },
	{ "AdminComment", 6, KEY_REFUSED_OTHER },
	{ "SiteFactor", 5, KEY_REFUSED_OTHER },
	{ "ArrayTaskThrottle", 10, KEY_PLAIN },
	{ "Comment", 3, KEY_PLAIN },
	{ "Clusters", 8, KEY_REFUSED_OTHER },
	{ "ClusterFeatures", 8, KEY_REFUSED_OTHER },
	{ "DelayBoot", 5, KEY_PLAIN },
#if SLURM_RELEASE >= 2302
	{ "Extra", 3, KEY_PLAIN },
#endif
	{ "TimeLimit", 5, KEY_TIME_LIMIT },
	{ "TimeMin", 5, KEY_PLAIN },
	{ "Priority", 2, KEY_PLAIN },
	{ "Nice", 2, KEY_PLAIN },
	{ "CPUsPerTask", 9, KEY_SIZE },
	{ "CpusPerTres", 9, KEY_SIZE },
	{ "NumCPUs", 6, KEY_SIZE },
	{ "NumTasks", 8, KEY_SIZE },
	{ "ReqProcs", 8, KEY_SIZE },
	{ "Requeue", 4, KEY_PLAIN },
	{ "ReqNodes", 8, KEY_REFUSED_RESIZE },
	{ "NumNodes", 8, KEY_REFUSED_RESIZE },
	{ "ReqSockets", 4, KEY_SIZE },
	{ "ReqCores", 4, KEY_SIZE },
	{ "TasksPerNode", 2, KEY_SIZE },
	{ "ReqThreads", 4, KEY_SIZE },
	{ "MinCPUsNode", 4, KEY_SIZE },
	{ "MinMemoryNode", 10, KEY_SIZE },
	{ "MinMemoryCPU", 10, KEY_SIZE },
	{ "MinTmpDiskNode", 5, KEY_PLAIN },
	{ "Partition", 2, KEY_PARTITION },
	{ "QOS", 2, KEY_QOS },
	{ "ReservationName", 3, KEY_PLAIN },
	{ "Name", 2, KEY_NAME },
	{ "JobName", 4, KEY_NAME },
	{ "WCKey", 1, KEY_PLAIN },
	{ "StdErr", 6, KEY_REFUSED_PATH },
	{ "StdIn", 5, KEY_REFUSED_PATH },
	{ "StdOut", 6, KEY_REFUSED_PATH },
	{ "Switches", 5, KEY_PLAIN },
	{ "wait-for-switch", 5, KEY_PLAIN },
	{ "OverSubscribe", 2, KEY_SIZE },
	{ "Shared", 2, KEY_SIZE },
	{ "Contiguous", 3, KEY_PLAIN },
	{ "CoreSpec", 4, KEY_SIZE },
	{ "MemPerTres", 5, KEY_SIZE },
	{ "ThreadSpec", 4, KEY_SIZE },
	{ "TresBind", 5, KEY_PLAIN },
	{ "TresFreq", 5, KEY_PLAIN },
	{ "TresPerJob", 8, KEY_SIZE },
	{ "TresPerNode", 8, KEY_SIZE },
	{ "TresPerSocket", 8, KEY_SIZE },
	{ "TresPerTask", 8, KEY_SIZE },
	{ "ExcNodeList", 3, KEY_NODES },
	{ "NodeList", 8, KEY_REFUSED_RESIZE },
	{ "ReqNodeList", 8, KEY_REFUSED_RESIZE },
	{ "Features", 1, KEY_SIZE },
	{ "Prefer", 3, KEY_SIZE },
	{ "Gres", 2, KEY_SIZE },
	{ "Account", 1, KEY_ACCOUNT },
	{ "BurstBuffer", 1, KEY_REFUSED_OTHER },
	{ "Dependency", 1, KEY_DEPENDENCY },
	{ "Licenses", 1, KEY_PLAIN },
	{ "EligibleTime", 2, KEY_PLAIN },
	{ "StartTime", 2, KEY_PLAIN },
	{ "EndTime", 2, KEY_END_TIME },
	{ "Reboot", 3, KEY_REFUSED_OTHER },
	{ "UserID", 3, KEY_REFUSED_OTHER },
	{ "Deadline", 3, KEY_PLAIN },
	{ "WorkDir", 2, KEY_REFUSED_PATH },
	{ "MailType", 5, KEY_PLAIN },
	{ "MailUser", 5, KEY_MAIL },
	{ "MCSLabel", 4, KEY_REFUSED_OTHER },
	{ 0 },
};

struct update {
	struct targets targets;
	struct strv settings; /* Key=value */
	struct job_change change;
	const char *name, *dependency;
	char *time_limit;
};

static void update_free(struct update *update)
{
	targets_free(&update->targets);
	strv_free(&update->settings);
	free(update->time_limit);
}

static int check_mail(const struct policy *policy, const char *address, struct err *err)
{
	if (streq(address, policy->user))
		return 0;
	rules_each(allowed, &policy->slurm.mail)
		if (streq(address, allowed->value))
			return 0;
	err_set(err, "MailUser=%s is refused: mail goes only to you", address);
	return err_remedy(err, "use MailUser=%s, or add the address to slurm.mail", policy->user);
}

static int refuse_key(const struct key *key, const char *reason, struct err *err)
{
	err_set(err, "updating %s is refused: %s", key->name, reason);
	return err_remedy(err, "cancel the job, and submit it again as you want it");
}

/* @sign is the "+" or "-" before the "=", or "". */
static int add_setting(struct update *update, const struct policy *policy, const struct key *key,
		       const char *sign, const char *value, struct err *err)
{
	switch (key->kind) {
	case KEY_REFUSED_PATH:
		return refuse_key(key, "Slurm would open the path outside the sandbox", err);
	case KEY_REFUSED_RESIZE:
		return refuse_key(key, "scontrol would write a script outside the sandbox", err);
	case KEY_REFUSED_OTHER:
		return refuse_key(key, "it is for administrators, or moves the job elsewhere", err);
	case KEY_JOB:
		strv_free(&update->targets.words);
		add_words(&update->targets, value);
		return 0;
	case KEY_DEPENDENCY:
		update->dependency = value;
		return 0;
	case KEY_MAIL:
		if (check_mail(policy, value, err) < 0)
			return -1;
		break;
	case KEY_NODES:
		if (!is_node_list(value))
			return refuse_key(key, "the value is not a list of nodes", err);
		break;
	case KEY_NAME:
		if (value_check_job_name(value, err) < 0)
			return -1;
		update->name = value;
		break;
	case KEY_TIME_LIMIT:
		if (update->time_limit)
			return refuse_key(key, "it is given twice", err);
		update->change.time_limit = update->time_limit = xasprintf("%s%s", sign, value);
		break;
	case KEY_END_TIME:
		update->change.end_time = true;
		break;
	case KEY_PARTITION:
		update->change.partition = value;
		break;
	case KEY_ACCOUNT:
		update->change.account = value;
		break;
	case KEY_QOS:
		update->change.qos = value;
		break;
	case KEY_SIZE:
		update->change.size = key->name;
		break;
	case KEY_PLAIN:
		break;
	}
	strv_pushf(&update->settings, "%s%s=%s", key->name, sign, value);
	return 0;
}

/* Takes "Key=value", "Key+=value", "Key value" or a lone keyword from *@next. */
static int parse_setting(struct update *update, const struct policy *policy, char *const **next,
			 struct err *err)
{
	const char *word = *(*next)++;
	size_t len = strcspn(word, "=");
	const char *value = word[len] ? word + len + 1 : **next;
	char sign[2] = "";
	const struct key *key;

	if (!word[len] && keyword_matches(word, len, "Nice", 2)) {
		strv_push(&update->settings, "Nice");
		return 0;
	}
	if (!word[len] && keyword_matches(word, len, "ResetAccrueTime", 3)) {
		strv_push(&update->settings, "ResetAccrueTime");
		return 0;
	}
	if (!value)
		return err_verbatim(err, 1, "Invalid input: %s\nRequest aborted", word);
	if (!word[len])
		++*next;
	else if (len && strchr("+-", word[len - 1]))
		sign[0] = word[--len];
	key = KEYWORD_FIND(keys, word, len);
	if (!key) {
		err_set(err,
			"updating %.*s is refused: in the sandbox, `update` changes only a job's "
			"own fields",
			(int)(len < 100 ? len : 100), word);
		return err_remedy(err, "write `scontrol update JobId=ID FIELD=VALUE`");
	}
	if (!is_text(value))
		return refuse_key(key, "the value is too long, or holds a control character", err);
	return add_setting(update, policy, key, sign, value, err);
}

int control_update(const struct command *command, struct err *err)
{
	__attribute__((cleanup(update_free))) struct update update = { 0 };
	struct targets *targets = &update.targets;
	const struct query *query = command->query;
	auto_strv struct strv words = { 0 };
	auto_free char *list = NULL;

	if (!command->count)
		return too_few(command, err);
	for (char *const *next = command->args; *next;)
		if (parse_setting(&update, query->policy, &next, err) < 0)
			return -1;
	if (!targets->words.n && !update.name) {
		err_set(err,
			"`update` without JobId is refused: in the sandbox it changes only jobs");
		return err_remedy(err, "write `scontrol update JobId=ID FIELD=VALUE`");
	}
	if ((update.time_limit && budget_take_turn(query->policy, err) < 0) ||
	    load(targets, command, !targets->words.n, update.dependency, err) < 0)
		return -1;
	if (!targets->words.n)
		add_named(targets, update.name, false);
	if (!targets->words.n)
		return err_verbatim(err, 1, "scontrol: error: No jobs with name '%s'", update.name);
	if (update.dependency) {
		auto_free char *scoped = job_dependency_scope(update.dependency, &targets->jobs);

		strv_pushf(&update.settings, "Dependency=%s", scoped);
	}
	if (resolve(targets, command, err) < 0 ||
	    check_budget(targets, command, &update.change, err) < 0)
		return -1;
	list = strv_join(&targets->ids, ",");
	strv_pushf(&words, "JobId=%s", list);
	strv_extend(&words, update.settings.v);
	return command_run(command, &words, err);
}
