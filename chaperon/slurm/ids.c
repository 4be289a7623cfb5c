#include "chaperon/slurm/ids.h"

#include <ctype.h>

#include "base/mem.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define SLUID_DIGITS 13
#define ARGUMENT_MAX 131000 /* the kernel takes 128 KiB in one */
#define DEFAULT_MAX_JOB_ID 0x03ff0000U
/* Where a site hands out higher ids than that: the same range of a federation's 31st cluster. */
#define REMOTE_IDS 0x7c000000U

static bool take_number(const char **text, uint32_t *value)
{
	unsigned long long sum = 0;

	if (!isdigit((unsigned char)**text))
		return false;
	for (; isdigit((unsigned char)**text); ++*text) {
		sum = sum * 10 + (unsigned long long)(**text - '0');
		if (sum >= NO_VAL)
			return false;
	}
	*value = (uint32_t)sum;
	return true;
}

static bool take_char(const char **text, char wanted)
{
	if (**text != wanted)
		return false;
	++*text;
	return true;
}

static bool take_tasks(const char **text, uint32_t *task)
{
	if (take_char(text, '*'))
		return true;
	if (!take_char(text, '[')) {
		if (!take_number(text, task))
			return false;
		if (**text != '-')
			return true;
		*task = NO_VAL;
		*text += strspn(*text, DIGITS "-:");
		return true;
	}
	*text += strspn(*text, DIGITS ",-:%");
	return take_char(text, ']');
}

static bool take_step(const char **text)
{
	static const char *const names[] = { "batch", "extern", "interactive", "TBD" };
	uint32_t number;

	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		if (starts_with(*text, names[i])) {
			*text += strlen(names[i]);
			return true;
		}
	}
	return take_number(text, &number) && (!take_char(text, '+') || take_number(text, &number));
}

bool job_ref_parse(struct job_ref *ref, const char *text)
{
	*ref = (struct job_ref){ .task = NO_VAL, .offset = NO_VAL };
	if (!take_number(&text, &ref->id) || !ref->id)
		return false;
	ref->rest = text;
	if (take_char(&text, '_')) {
		if (!take_tasks(&text, &ref->task))
			return false;
	} else if (take_char(&text, '+') && !take_number(&text, &ref->offset)) {
		return false;
	}
	return (!take_char(&text, '.') || take_step(&text)) && !*text;
}

int job_ref_reject(const char *text, const char *complaint, struct err *err)
{
	if (text[0] != 's' || strspn(text + 1, DIGITS "ABCDEFGHJKMNPQRSTVWXYZ") != SLUID_DIGITS)
		return err_verbatim(err, 1, "%s%s", complaint, text);
	err_set(err, "%s is refused: sjail does not look jobs up by SLUID", text);
	return err_remedy(err, "use the job's number, which is $SLURM_JOB_ID within it");
}

bool job_ref_covers(const struct job_ref *ref, const job_info_t *job)
{
	if (ref->offset != NO_VAL)
		return job->het_job_id == ref->id && job->het_job_offset == ref->offset;
	if (ref->task != NO_VAL)
		return job->array_job_id == ref->id && job_has_task(job, ref->task);
	if (ref->rest[0] == '_')
		return job->array_job_id == ref->id;
	return true;
}

job_info_t *job_ref_find(const struct job_ref *ref, const struct jobs *jobs)
{
	size_t position = 0;
	job_info_t *job;

	while ((job = jobs_next(jobs, ref->id, &position)) && !job_ref_covers(ref, job))
		;
	return job;
}

void job_ids_split(struct strv *words, const char *text)
{
	while (*(text += strspn(text, ", "))) {
		bool bracket = false;
		size_t len = 0;

		for (; text[len] && (bracket || !strchr(", ", text[len])); len++)
			bracket = text[len] == '[' || (bracket && text[len] != ']');
		strv_take(words, xstrndup(text, len));
		text += len;
	}
}

char *job_ids_option(const struct strv *ids, size_t *next)
{
	struct buf list = { 0 };

	buf_addf(&list, "--jobs=%s", ids->v[(*next)++]);
	while (*next < ids->n && list.len + strlen(ids->v[*next]) < ARGUMENT_MAX) {
		buf_add_char(&list, ',');
		buf_add_str(&list, ids->v[(*next)++]);
	}
	return buf_take(&list);
}

uint32_t job_ids_common(const struct strv *words)
{
	uint32_t common = 0;

	strv_each(word, words) {
		struct job_ref ref;

		if (!job_ref_parse(&ref, *word) || (common && ref.id != common))
			return 0;
		common = ref.id;
	}
	return common;
}

struct task_range {
	uint32_t first, last, step;
};

static bool take_range(const char **list, struct task_range *range)
{
	if (!take_number(list, &range->first))
		return false;
	range->last = range->first;
	range->step = 1;
	if (!take_char(list, '-'))
		return true;
	return take_number(list, &range->last) && range->last >= range->first &&
	       (!take_char(list, ':') || (take_number(list, &range->step) && range->step));
}

bool task_list_has(const char *list, uint32_t task)
{
	struct task_range range;

	do {
		if (!take_range(&list, &range))
			return starts_with(list, "..."); /* libslurm shortened it: it may */
		if (task >= range.first && task <= range.last &&
		    (task - range.first) % range.step == 0)
			return true;
	} while (take_char(&list, ','));
	return starts_with(list, "...");
}

int64_t task_list_count(const char *list)
{
	bool bracket = take_char(&list, '[');
	struct task_range range;
	int64_t count = 0;

	do {
		if (!take_range(&list, &range))
			return -1;
		count += (int64_t)((range.last - range.first) / range.step) + 1;
	} while (take_char(&list, ','));
	if (bracket)
		take_char(&list, ']');
	/* Slurm reads on after a throttle: "1%1,2-99" has 99 tasks. */
	if (take_char(&list, '%'))
		list += strspn(list, DIGITS "]");
	return *list ? -1 : count;
}

void decoys_free(struct decoys *decoys)
{
	free(decoys->asked);
	*decoys = (struct decoys){ 0 };
}

uint32_t decoy_none(void)
{
	return (slurm_conf.max_job_id > DEFAULT_MAX_JOB_ID ? REMOTE_IDS : 0) + DEFAULT_MAX_JOB_ID +
	       1;
}

uint32_t decoy_for(struct decoys *decoys, uint32_t id)
{
	if (!decoys->n || decoys->asked[decoys->n - 1] != id) {
		if (decoys->n == JOB_IDS_MAX)
			return decoy_none();
		*ARRAY_PUSH(decoys->asked, decoys->n) = id;
	}
	return decoy_none() + (uint32_t)decoys->n;
}

uint32_t decoy_reverse(const struct decoys *decoys, unsigned long long number)
{
	unsigned long long index = number - decoy_none() - 1;

	return index < decoys->n ? decoys->asked[index] : 0;
}

void job_ids_add(struct strv *out, uint32_t id, const char *rest)
{
	auto_strv struct strv ranges = { 0 };
	const char *close = strchr(rest, ']');
	auto_free char *list = close ? xstrndup(rest + 2, (size_t)(close - rest) - 2) : NULL;

	if (!list) {
		strv_pushf(out, "%u%s", id, rest);
		return;
	}
	strv_split(&ranges, list, ",");
	if (!ranges.n)
		strv_push(&ranges, "");
	strv_each(range, &ranges)
		strv_pushf(out, "%u_[%s%s", id, *range, close);
}

/* A number is an id unless it is a task, as in "5_1" and "5_[1,2]", or a delay, as in "5+10". */
static size_t skip_suffixes(const char *text)
{
	const char *at = text;

	if (take_char(&at, '_') && take_char(&at, '['))
		at += strspn(at, DIGITS ",-");
	else if (at > text)
		at += strspn(at, DIGITS "*");
	if (take_char(&at, '+'))
		at += strspn(at, DIGITS);
	return (size_t)(at - text);
}

/* One more than are loaded singly is enough to know. */
struct id_set {
	uint32_t v[JOBS_SINGLY_MAX + 1];
	size_t n;
};

static void add_leading_id(struct id_set *set, const char *text)
{
	uint32_t id;

	if (set->n == ARRAY_LEN(set->v) || !take_number(&text, &id) || !id)
		return;
	for (size_t i = 0; i < set->n; i++)
		if (set->v[i] == id)
			return;
	set->v[set->n++] = id;
}

int job_ids_load(struct jobs *jobs, const struct policy *policy, const char *cluster,
		 const struct strv *words, const char *dependency, struct err *err)
{
	struct id_set set = { 0 };

	for (size_t i = 0; words && i < words->n; i++)
		add_leading_id(&set, words->v[i]);
	for (const char *at = dependency; at && *(at += strcspn(at, DIGITS));) {
		add_leading_id(&set, at);
		at += strspn(at, DIGITS);
		at += skip_suffixes(at);
	}
	return jobs_load_each(jobs, policy, cluster, set.v, set.n, err);
}

char *job_dependency_scope(const char *dependency, const struct jobs *jobs)
{
	struct buf scoped = { 0 };

	for (const char *at = dependency; *at;) {
		size_t len = strspn(at, DIGITS), position = 0;
		unsigned long long id = strtoull(at, NULL, 10);

		if (!len) {
			buf_add_char(&scoped, *at++);
			continue;
		}
		if (id && (id >= NO_VAL || !jobs_next(jobs, (uint32_t)id, &position)))
			id = decoy_none();
		buf_addf(&scoped, "%llu", id);
		at += len;
		len = skip_suffixes(at);
		buf_add(&scoped, at, len);
		at += len;
	}
	return buf_take(&scoped);
}

/* Some clients add a component's offset to the id unchecked, which could land on any job. */
static bool is_known(const struct job_ref *ref, const struct jobs *jobs)
{
	size_t position = 0;

	if (ref->offset != NO_VAL && ref->offset != 0)
		return job_ref_find(ref, jobs);
	return jobs_next(jobs, ref->id, &position);
}

int job_ids_scope(struct strv *out, const struct strv *words, const struct jobs *jobs,
		  struct decoys *decoys, const char *complaint, struct err *err)
{
	if (words->n > JOB_IDS_MAX) {
		err_set(err, "more than %d job ids in one command", JOB_IDS_MAX);
		return err_remedy(err, "split them over several commands");
	}
	strv_each(word, words) {
		struct job_ref ref;

		if (!job_ref_parse(&ref, *word))
			return job_ref_reject(*word, complaint, err);
		job_ids_add(out, is_known(&ref, jobs) ? ref.id : decoy_for(decoys, ref.id),
			    ref.rest);
	}
	return 0;
}
