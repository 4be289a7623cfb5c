#include "chaperon/query/rewrite.h"

#include <ctype.h>
#include <limits.h>

#include "base/mem.h"
#include "base/text.h"

#define ID_DIGITS_MAX 10
#define STDOUT_STEM "/out."
#define STDERR_STEM "/err."

void rewrite_free(struct rewrite *rewrite)
{
	decoys_free(&rewrite->decoys);
	json_object_put(rewrite->submit_lines);
	json_object_put(rewrite->ids);
	free(rewrite->entry);
	ledger_record_free(&rewrite->record);
	*rewrite = (struct rewrite){ .policy = rewrite->policy };
}

/* Finds the next entry's path from @at on, and sets *@len. */
static const char *find_entry(const struct policy *policy, const char *at, const char *end,
			      size_t *len)
{
	size_t prefix = strlen(policy->state_dir);

	for (; (at = memmem(at, (size_t)(end - at), policy->state_dir, prefix)); at++) {
		*len = ledger_entry_length(policy, at, (size_t)(end - at));
		if (*len)
			return at;
	}
	return NULL;
}

void rewrite_submit_line(struct rewrite *rewrite, const char *line)
{
	size_t len = 0;
	const char *at = find_entry(rewrite->policy, line, line + strlen(line), &len);
	auto_free char *entry = at ? xstrndup(at, len) : NULL;

	if (!entry)
		return;
	if (!rewrite->submit_lines)
		rewrite->submit_lines = json_object_new_object();
	json_add_str(rewrite->submit_lines, entry, line);
}

void rewrite_use(struct rewrite *rewrite, const struct jobs *jobs)
{
	rewrite->jobs = jobs;
	json_object_put(take_ptr(&rewrite->ids));
#if SLURM_RELEASE >= 2511
	for (size_t i = 0; jobs && i < jobs->n; i++)
		if (jobs->v[i]->submit_line)
			rewrite_submit_line(rewrite, jobs->v[i]->submit_line);
#endif
}

/* The jail can print any path it likes through a format, so this checks the scope again. */
static bool load_record(struct rewrite *rewrite, const char *at, size_t len)
{
	auto_free char *entry = xstrndup(at, len);
	struct err ignored = { 0 };

	if (!rewrite->entry || !streq(rewrite->entry, entry)) {
		ledger_record_free(&rewrite->record);
		rewrite->last_id = 0;
		if (scope_has(rewrite->policy, rewrite->policy->uid, entry))
			ledger_read(entry, &rewrite->record, &ignored);
		str_replace(&rewrite->entry, take_ptr(&entry));
	}
	return rewrite->record.work_dir;
}

/* Job @id, or if it is 0, some job of the current entry. */
static const job_info_t *find_job(struct rewrite *rewrite, uint32_t id)
{
	const struct jobs *jobs = rewrite->jobs;

	if (!jobs)
		return NULL;
	if (!id && !rewrite->ids) {
		rewrite->ids = json_object_new_object();
		for (size_t i = 0; i < jobs->n; i++)
			if (jobs->v[i]->work_dir)
				json_add_int(rewrite->ids, jobs->v[i]->work_dir,
					     jobs->v[i]->job_id);
	}
	return jobs_find(jobs, id ? id : (uint32_t)json_get_int(rewrite->ids, rewrite->entry, 0));
}

/* libslurm does the expansion, so that it is the one that this release's clients do. */
static void add_expanded(const struct rewrite *rewrite, const job_info_t *job, char *pattern,
			 struct buf *out)
{
	job_info_t copy = *job;
	char path[PATH_MAX];

	copy.work_dir = rewrite->record.work_dir;
	copy.std_out = pattern;
	slurm_get_job_stdout(path, sizeof(path), &copy);
	buf_add_str(out, path);
}

/* Appends the file that the user @asked for. Slurm expanded its own for job @id, unless it is 0. */
static void add_file(struct rewrite *rewrite, const char *asked, uint32_t id, struct buf *out)
{
	const job_info_t *job = id || !asked ? find_job(rewrite, id) : NULL;
	bool array = job && job->array_job_id;
	auto_free char *pattern = NULL;

	if (!asked && SLURM_RELEASE < 2405 && !id) {
		/* These releases store no default, and squeue makes one up. */
		if (rewrite->for_json)
			return;
		if (job && !array)
			id = job->job_id;
	}
	if (!asked)
		asked = array ? "slurm-%A_%a.out" : "slurm-%j.out";
	/* As Slurm joins them, even after a "/". */
	pattern = *asked == '/' ? xstrdup(asked) :
				  xasprintf("%s/%s", rewrite->record.work_dir, asked);
	if (job && id)
		add_expanded(rewrite, job, pattern, out);
	else
		buf_add_str(out, pattern);
}

static size_t read_number(const char *at, const char *end, unsigned long long *number)
{
	size_t len = 0;

	for (*number = 0; at + len < end && isdigit((unsigned char)at[len]); len++)
		*number = len < ID_DIGITS_MAX ? *number * 10 + (unsigned int)(at[len] - '0') : 0;
	return len;
}

static bool skip(const char **at, const char *end, const char *text)
{
	size_t len = strlen(text);

	if ((size_t)(end - *at) < len || memcmp(*at, text, len) != 0)
		return false;
	*at += len;
	return true;
}

static const char *add_log(struct rewrite *rewrite, const char *asked, const char *at,
			   const char *end, struct buf *out)
{
	unsigned long long id = 0;

	if (!skip(&at, end, "%j"))
		at += read_number(at, end, &id);
	rewrite->last_id = id < NO_VAL ? (uint32_t)id : 0;
	add_file(rewrite, asked, rewrite->last_id, out);
	return at;
}

/* Appends the user's value for the current entry's path, which ends @at; returns what follows. */
static const char *add_value(struct rewrite *rewrite, const char *at, const char *end,
			     struct buf *out)
{
	const struct ledger_record *record = &rewrite->record;

	if (skip(&at, end, STDOUT_STEM))
		return add_log(rewrite, record->std_out, at, end, out);
	if (skip(&at, end, STDERR_STEM))
		return add_log(rewrite, record->std_err, at, end, out);
	if (skip(&at, end, "/" LEDGER_SCRIPT) || skip(&at, end, "/" LEDGER_COMMAND)) {
		if (record->command || !rewrite->for_json)
			buf_add_str(out, record->command ? record->command : "(null)");
	} else if (record->std_in && skip(&at, end, "/" LEDGER_STDIN)) {
		const job_info_t *job =
			rewrite->expands ? find_job(rewrite, rewrite->last_id) : NULL;

		add_file(rewrite, record->std_in, job ? job->job_id : 0, out);
	} else {
		buf_add_str(out, record->work_dir);
	}
	return at;
}

/* If the entry @at is within Slurm's submit line, which starts at or after @from, returns that. */
static const char *find_submit_line(const struct rewrite *rewrite, const char *from, const char *at,
				    const char *end, size_t *len)
{
	const char *line = json_get_str(rewrite->submit_lines, rewrite->entry);
	const char *within = line ? strstr(line, rewrite->entry) : NULL;

	if (!within || !rewrite->record.submit_line || within - line > at - from)
		return NULL;
	at -= within - line;
	*len = strlen(line);
	return (size_t)(end - at) >= *len && memcmp(at, line, *len) == 0 ? at : NULL;
}

/* Appends text that holds no entry, with the user's ids in place of their decoys. */
static void add_plain(const struct rewrite *rewrite, const char *at, const char *end,
		      struct buf *out)
{
	const char *from = at;

	while (rewrite->decoys.n && at < end) {
		unsigned long long number;
		size_t len = read_number(at, end, &number);
		uint32_t id = len ? decoy_reverse(&rewrite->decoys, number) : 0;

		if (id) {
			buf_add(out, from, (size_t)(at - from));
			buf_addf(out, "%u", id);
			from = at + len;
		}
		at += len ? len : 1;
	}
	buf_add(out, from, (size_t)(end - from));
}

void rewrite_text(struct rewrite *rewrite, const char *text, size_t len, struct buf *out)
{
	const char *end = text + len, *from = text, *at = text;
	size_t entry_len = 0, line_len = 0;

	while ((at = find_entry(rewrite->policy, at, end, &entry_len))) {
		const char *line;

		if (!load_record(rewrite, at, entry_len)) {
			at += entry_len;
			continue;
		}
		line = find_submit_line(rewrite, from, at, end, &line_len);
		add_plain(rewrite, from, line ? line : at, out);
		if (line)
			buf_add_str(out, rewrite->record.submit_line);
		from = at = line ? line + line_len : add_value(rewrite, at + entry_len, end, out);
	}
	add_plain(rewrite, from, end, out);
}

void rewrite_stream(struct rewrite *rewrite, struct buf *in, struct buf *out, bool last)
{
	size_t len = in->len;

	if (!last && len < OUTPUT_MAX) {
		/* A submit line can hold newlines. */
		const char *newline =
			rewrite->submit_lines ? NULL : memrchr(buf_str(in), '\n', len);

		len = newline ? (size_t)(newline + 1 - in->data) : 0;
	}
	if (!len)
		return;
	rewrite_text(rewrite, in->data, len, out);
	buf_consume(in, len);
}

/* The parser has bounded the depth. NOLINTNEXTLINE(misc-no-recursion) */
void rewrite_json(struct rewrite *rewrite, struct json_object *value)
{
	if (json_object_is_type(value, json_type_object)) {
		struct json_object_iter member;

		json_object_object_foreachC(value, member) rewrite_json(rewrite, member.val);
	} else if (json_object_is_type(value, json_type_array)) {
		for (size_t i = 0; i < json_object_array_length(value); i++)
			rewrite_json(rewrite, json_object_array_get_idx(value, i));
	} else if (json_object_is_type(value, json_type_string)) {
		auto_buf struct buf text = { 0 };
		const char *old = json_object_get_string(value);
		size_t len = (size_t)json_object_get_string_len(value);

		rewrite_text(rewrite, old, len, &text);
		if (text.len <= INT_MAX &&
		    (text.len != len || memcmp(buf_str(&text), old, len) != 0))
			json_object_set_string_len(value, buf_str(&text), (int)text.len);
	}
}
