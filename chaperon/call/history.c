#include "chaperon/call/history.h"

#include "base/mem.h"
#include "base/text.h"

#define MARK_BYTES 12
#define COMPLAINTS_MAX (1U << 20)

enum field {
	FIELD_RAW_ID,
	FIELD_ID,
	FIELD_UID,
	FIELD_WORK_DIR,
	FIELD_NAME,
	FIELD_SUBMIT_LINE,
};

void history_free(struct history *history)
{
	for (size_t i = 0; i < history->n; i++) {
		free(history->v[i].name);
		free(history->v[i].work_dir);
	}
	free(history->v);
	strv_free(&history->submit_lines);
	*history = (struct history){ 0 };
}

static void hold_complaints(struct buf *in, struct buf *out, bool last, void *context)
{
	struct buf *complaints = context;

	(void)out;
	(void)last;
	if (complaints->len <= COMPLAINTS_MAX)
		buf_add(complaints, buf_str(in), in->len);
	buf_consume(in, in->len);
}

void history_split(struct strv *values, const char *text, const char *mark)
{
	for (const char *end; (end = strstr(text, mark)); text = end + strlen(mark))
		strv_take(values, xstrndup(text, (size_t)(end - text)));
}

int history_fetch(struct request *request, const struct client_call *selection, const char *fields,
		  struct strv *values, struct buf *complaints, struct err *err)
{
	/* Names and paths can hold any delimiter but one that is newer than they are. */
	auto_free char *mark = text_random_hex(MARK_BYTES);
	auto_free char *delimiter = xasprintf("|%s|", mark);
	struct client_call call = { .name = "sacct",
				    .filter_err = hold_complaints,
				    .context = complaints };
	auto_buf struct buf text = { 0 };
	int status;

	strv_extend(&call.args, selection->args.v);
	strv_extend(&call.env, selection->env.v);
	strv_split(&call.args, "--allocations --noheader --parsable", " ");
	strv_pushf(&call.args, "--delimiter=%s", delimiter);
	strv_pushf(&call.args, "--format=%s", fields);
	status = client_capture(request, &call, &text, err);
	if (status == 0)
		history_split(values, buf_str(&text), delimiter);
	client_call_free(&call);
	return status;
}

static bool parse_record(job_info_t *job, char *const *fields)
{
	const char *raw = fields[FIELD_RAW_ID] + (fields[FIELD_RAW_ID][0] == '\n');
	const char *id = fields[FIELD_ID];
	auto_free char *base = xstrndup(id, strspn(id, "0123456789"));
	const char *rest = id + strlen(base);
	unsigned long long number, group, uid, task;

	if (!text_to_uint(raw, NO_VAL - 1, &number) || !text_to_uint(base, NO_VAL - 1, &group) ||
	    !text_to_uint(fields[FIELD_UID], UINT32_MAX, &uid))
		return false;
	job->job_id = (uint32_t)number;
	job->user_id = (uint32_t)uid;
	job->array_job_id = *rest == '_' ? (uint32_t)group : 0;
	job->het_job_id = *rest == '+' ? (uint32_t)group : 0;
	job->array_task_id =
		*rest == '_' && text_to_uint(rest + 1, NO_VAL, &task) ? (uint32_t)task : NO_VAL;
	job->work_dir = xstrdup(fields[FIELD_WORK_DIR]);
	job->name = xstrdup(fields[FIELD_NAME]);
	return true;
}

bool history_parse(struct history *history, const struct strv *values, bool submit_lines)
{
	size_t width = FIELD_SUBMIT_LINE + (size_t)submit_lines;

	if (values->n % width)
		return false;
	history->v = xcalloc(values->n / width + 1, sizeof(*history->v));
	for (size_t i = 0; i < values->n; i += width) {
		if (!parse_record(&history->v[history->n++], values->v + i))
			return false;
		if (submit_lines)
			strv_push(&history->submit_lines, values->v[i + FIELD_SUBMIT_LINE]);
	}
	return true;
}

int history_load(struct history *history, struct request *request,
		 const struct client_call *selection, bool submit_lines, struct err *err)
{
	auto_strv struct strv values = { 0 };
	auto_buf struct buf complaints = { 0 };
	int status = history_fetch(request, selection,
				   submit_lines ? HISTORY_FIELDS ",SubmitLine" : HISTORY_FIELDS,
				   &values, &complaints, err);

	if (status > 0)
		request_printf(request, 2, "%s", buf_str(&complaints));
	if (status == 0 && !history_parse(history, &values, submit_lines))
		return err_set(err, "cannot read what sacct says of your jobs");
	return status;
}

struct verdict {
	uint32_t id;
	bool shown, hidden;
};

static int compare_verdicts(const void *left, const void *right)
{
	const struct verdict *a = left, *b = right;

	return (a->id > b->id) - (a->id < b->id);
}

static struct verdict *find_verdict(struct verdict *verdicts, size_t count, uint32_t id)
{
	const struct verdict wanted = { .id = id };

	return id ? bsearch(&wanted, verdicts, count, sizeof(wanted), compare_verdicts) : NULL;
}

static uint32_t number_of(const char *word)
{
	return (uint32_t)strtoul(word, NULL, 10);
}

void history_scope_ids(const struct history *history, const struct policy *policy,
		       struct strv *words)
{
	auto_free struct verdict *verdicts = xcalloc(words->n + 1, sizeof(*verdicts));
	struct strv kept = { 0 };
	bool stray = false; /* a hidden record that no id accounts for */

	for (size_t i = 0; i < words->n; i++)
		verdicts[i].id = number_of(words->v[i]);
	qsort(verdicts, words->n, sizeof(*verdicts), compare_verdicts);
	for (size_t i = 0; i < history->n; i++) {
		const job_info_t *job = &history->v[i];
		const uint32_t ids[] = { job->job_id, job->array_job_id, job->het_job_id };
		bool shown = scope_has(policy, job->user_id, job->work_dir);
		bool named = false;

		for (size_t j = 0; j < ARRAY_LEN(ids); j++) {
			struct verdict *verdict = find_verdict(verdicts, words->n, ids[j]);

			if (verdict)
				*(shown ? &verdict->shown : &verdict->hidden) = named = true;
		}
		/* The siblings of a named component come with it, and go with it. */
		stray |= !shown && !named && !job->het_job_id;
	}
	strv_each(word, words) {
		const struct verdict *verdict = find_verdict(verdicts, words->n, number_of(*word));

		if (verdict && verdict->shown && !verdict->hidden && !stray)
			strv_push(&kept, *word);
	}
	strv_free(words);
	*words = kept;
}
