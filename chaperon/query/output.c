#include "chaperon/query/output.h"

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"

static void filter_rewrite(struct buf *in, struct buf *out, bool last, void *context)
{
	struct query *query = context;

	rewrite_stream(&query->rewrite, in, out, last);
}

void output_rewrite(struct query *query)
{
	query->call.filter_out = filter_rewrite;
	query->call.filter_err = filter_rewrite;
}

static void filter_hold(struct buf *in, struct buf *out, bool last, void *context)
{
	struct query *query = context;

	(void)out;
	(void)last;
	if (query->held.len <= OUTPUT_MAX)
		buf_add(&query->held, buf_str(in), in->len);
	buf_consume(in, in->len);
}

int output_run_held(struct query *query, const struct strv *more, struct err *err)
{
	int status;

	output_rewrite(query);
	query->call.filter_out = filter_hold;
	buf_free(&query->held);
	status = query_run(query, more, err);
	query->call.filter_out = NULL;
	if (status >= 0 && query->held.len > OUTPUT_MAX) {
		err_set(err, "the output passes %u MiB", OUTPUT_MAX >> 20);
		return err_remedy(err, "ask for less at a time");
	}
	return status;
}

void output_write(const struct query *query, const struct buf *text)
{
	/* As with the real client, a reader that has left is no error of ours. */
	(void)fd_write_all(query->request->stdio[1], buf_str(text), text->len);
}

bool json_keep(struct json_object *object, const char *key,
	       bool (*keep)(struct json_object *element, void *context), void *context)
{
	struct json_object *all = json_get(object, key, json_type_array);
	struct json_object *kept;

	if (!all)
		return false;
	kept = json_object_new_array();
	for (size_t i = 0; i < json_object_array_length(all); i++) {
		struct json_object *element = json_object_array_get_idx(all, i);

		if (keep(element, context))
			json_object_array_add(kept, json_object_get(element));
	}
	json_object_object_add(object, key, kept);
	return true;
}

/* A job's "job_id" is a number, or text as in "5_[1-3]"; a step's "id" is text or an object. */
static bool in_queue(struct json_object *element, void *jobs)
{
	struct json_object *id = json_get(element, "id", json_type_object);
	const char *text = json_get_str(element, "job_id");
	int64_t number = json_get_int(id ? id : element, "job_id", 0);
	size_t position = 0;
	struct job_ref ref;

	if (!text)
		text = json_get_str(element, "id");
	if (!number && text && job_ref_parse(&ref, text))
		number = ref.id;
	return number > 0 && number < NO_VAL && jobs_next(jobs, (uint32_t)number, &position);
}

bool json_scope_queue(struct json_object *root, void *jobs)
{
	bool has_jobs = json_keep(root, "jobs", in_queue, jobs);
	bool has_steps = json_keep(root, "steps", in_queue, jobs);

	return has_jobs || has_steps;
}

static void restore_command(const struct query *query, struct json_object *root)
{
	struct json_object *meta = json_get(root, "meta", json_type_object);
	auto_strv struct strv argv = { 0 };

	if (!json_get(meta, "command", json_type_array))
		return;
	strv_push(&argv, query->request->client);
	strv_extend(&argv, query->request->args.v);
	json_add_strv(meta, "command", &argv);
}

int output_run_json(struct query *query, const struct strv *more, json_scoper *scope, void *context,
		    struct err *err)
{
	int status = output_run_held(query, more, err);
	auto_json struct json_object *root = NULL;
	auto_buf struct buf text = { 0 };
	int style = JSON_C_TO_STRING_PLAIN;

	if (status < 0 || !query->held.len)
		return status;
	if (starts_with(query->held.data, "{\n"))
		style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED;
	if (!strstr(query->held.data, "\\/"))
		style |= JSON_C_TO_STRING_NOSLASHESCAPE;
	root = json_parse(query->held.data, query->held.len, err);
	if (!root || !scope(root, context)) {
		if (status)
			return status; /* it has said why */
		err_set(err,
			"the output of --json has a shape that cannot be limited to the scope");
		return err_remedy(err, "leave out --verbose and the name of a data parser");
	}
	query->rewrite.for_json = true;
	rewrite_json(&query->rewrite, root);
	query->rewrite.for_json = false;
	restore_command(query, root);
	buf_add_str(&text, json_object_to_json_string_ext(root, style));
	if (ends_with(query->held.data, "\n"))
		buf_add_char(&text, '\n');
	output_write(query, &text);
	return status;
}
