#include "job/ticket.h"

#include "base/mem.h"
#include "base/text.h"
#include "job/script_text.h"

#define BEGIN_LINE "\n-----BEGIN SJAIL TICKET-----\n"
#define END_LINE "-----END SJAIL TICKET-----\n"
/* {"version":2} in base64, from which a node with the first release sees that it is too old. */
#define VERSION_ONLY "eyJ2ZXJzaW9uIjoyfQ=="
#define IN_VARIABLES VERSION_ONLY "\n"
/* A hook's --export=NONE keeps only SLURM_*. */
#define STEP_PIECE "SLURM_SJAIL_STEP_TICKET_"
#define BATCH_PIECE "SLURM_SJAIL_TICKET_"
#define OLD_STEP_PIECE "SJAIL_TICKET_"
#define PIECE_SIZE 100000 /* one string may have 128 KiB */

static const char *const stream_keys[] = { "stdin", "stdout", "stderr" };

void ticket_free(struct ticket *ticket)
{
	for (size_t i = 0; i < ticket->task_count; i++) {
		struct ticket_task *task = &ticket->tasks[i];

		strv_free(&task->argv);
		strv_free(&task->env);
		free(task->cwd);
		for (size_t stream = 0; stream < ARRAY_LEN(task->stdio); stream++)
			free(task->stdio[stream]);
		free(task->multi_prog);
		free(task->prolog);
		free(task->epilog);
	}
	free(ticket->tasks);
	json_object_put(ticket->policy);
	free(ticket->nonce);
	free(ticket->script);
	free(ticket->entry);
	free(ticket->submit_dir);
	free(ticket->nodes);
	free(ticket->tmp_fs);
	free(ticket->state_stamp);
	strv_free(&ticket->baseline);
	*ticket = (struct ticket){ 0 };
}

static struct json_object *task_to_json(const struct ticket_task *task)
{
	struct json_object *object = json_object_new_object();

	json_add_strv(object, "argv", &task->argv);
	json_add_strv(object, "env", &task->env);
	json_add_str(object, "cwd", task->cwd);
	for (size_t stream = 0; stream < ARRAY_LEN(task->stdio); stream++)
		json_add_str(object, stream_keys[stream], task->stdio[stream]);
	json_add_str(object, "multi_prog", task->multi_prog);
	json_add_str(object, "prolog", task->prolog);
	json_add_str(object, "epilog", task->epilog);
	json_add_bool(object, "append", task->append);
	json_add_bool(object, "label", task->label);
	json_add_bool(object, "keep_job_name", task->keep_job_name);
	return object;
}

static bool task_from_json(struct ticket_task *task, struct json_object *object)
{
	task->cwd = xstrdup(json_get_str(object, "cwd"));
	for (size_t stream = 0; stream < ARRAY_LEN(task->stdio); stream++)
		task->stdio[stream] = xstrdup(json_get_str(object, stream_keys[stream]));
	task->multi_prog = xstrdup(json_get_str(object, "multi_prog"));
	task->prolog = xstrdup(json_get_str(object, "prolog"));
	task->epilog = xstrdup(json_get_str(object, "epilog"));
	task->append = json_get_bool(object, "append");
	task->label = json_get_bool(object, "label");
	task->keep_job_name = json_get_bool(object, "keep_job_name");
	return task->cwd && json_get_strv(object, "argv", &task->argv) &&
	       json_get_strv(object, "env", &task->env);
}

static void encode(const struct ticket *ticket, struct buf *out)
{
	auto_json struct json_object *object = json_object_new_object();
	struct json_object *tasks = json_object_new_array();
	const char *text;

	json_add_int(object, "version", TICKET_VERSION);
	json_object_object_add(object, "policy", json_object_get(ticket->policy));
	json_add_str(object, "nonce", ticket->nonce);
	json_add_str(object, "entry", ticket->entry);
	json_add_str(object, "submit_dir", ticket->submit_dir);
	json_add_str(object, "nodes", ticket->nodes);
	json_add_str(object, "tmp_fs", ticket->tmp_fs);
	json_add_str(object, "state_stamp", ticket->state_stamp);
	json_add_strv(object, "baseline", &ticket->baseline);
	json_add_int(object, "release", ticket->release);
	json_add_bool(object, "needs_plugin", ticket->needs_plugin);
	json_add_bool(object, "quiet", ticket->quiet);
	json_add_bool(object, "login_env", ticket->login_env);
	for (size_t i = 0; i < ticket->task_count; i++)
		json_object_array_add(tasks, task_to_json(&ticket->tasks[i]));
	json_object_object_add(object, "tasks", tasks);
	text = json_text(object);
	base64_encode(out, text, strlen(text));
}

/*
 * The shell has exited before it gets here. Should a hook change that, all that follows is a
 * here-document, which the user's text cannot end: the jail never learns the nonce beforehand.
 */
void ticket_to_script(const struct ticket *ticket, struct buf *script)
{
	buf_addf(script, "\n: <<'SJAIL_%s'" BEGIN_LINE IN_VARIABLES END_LINE, ticket->nonce);
	script_text_disarm(script, ticket->script);
}

void ticket_to_env(const struct ticket *ticket, struct strv *env)
{
	auto_buf struct buf text = { 0 };

	encode(ticket, &text);
	for (size_t at = 0; at < text.len; at += PIECE_SIZE)
		strv_pushf(env, "%s%zu=%.*s", ticket->script ? BATCH_PIECE : STEP_PIECE,
			   at / PIECE_SIZE, PIECE_SIZE, text.data + at);
	if (!ticket->script)
		strv_push(env, OLD_STEP_PIECE "0=" VERSION_ONLY);
}

static int damaged(struct err *err)
{
	err_set(err, "the job's ticket is damaged");
	return err_remedy(err, "submit the job again");
}

int ticket_parse(struct ticket *ticket, const char *text, size_t len, struct err *err)
{
	auto_json struct json_object *object = json_parse(text, len, err);
	struct json_object *tasks = json_get(object, "tasks", json_type_array);
	int64_t version = json_get_int(object, "version", 0);

	if (version > TICKET_VERSION) {
		err_set(err,
			"the job's ticket has version %lld, and this node's sjail reads only %d",
			(long long)version, TICKET_VERSION);
		return err_remedy(err, "ask your administrator to upgrade sjail on this node");
	}
	if (version < 1 || !tasks)
		return damaged(err);
	ticket->policy = json_object_get(json_get(object, "policy", json_type_object));
	ticket->nonce = xstrdup(json_get_str(object, "nonce"));
	ticket->script = xstrdup(json_get_str(object, "script"));
	ticket->entry = xstrdup(json_get_str(object, "entry"));
	ticket->submit_dir = xstrdup(json_get_str(object, "submit_dir"));
	ticket->nodes = xstrdup(json_get_str(object, "nodes"));
	ticket->tmp_fs = xstrdup(json_get_str(object, "tmp_fs"));
	ticket->state_stamp = xstrdup(json_get_str(object, "state_stamp"));
	ticket->release = json_get_int(object, "release", 0);
	ticket->needs_plugin = json_get_bool(object, "needs_plugin");
	ticket->quiet = json_get_bool(object, "quiet");
	ticket->login_env = json_get_bool(object, "login_env");
	for (size_t i = 0; i < json_object_array_length(tasks); i++)
		if (!task_from_json(ARRAY_PUSH(ticket->tasks, ticket->task_count),
				    json_object_array_get_idx(tasks, i)))
			return damaged(err);
	if (!ticket->policy || !ticket->nonce || strchr(ticket->nonce, '/') ||
	    !ticket->task_count || !json_get_strv(object, "baseline", &ticket->baseline))
		return damaged(err);
	return 1;
}

static int decode(struct ticket *ticket, const char *text, size_t len, struct err *err)
{
	auto_buf struct buf json = { 0 };

	if (len / 4 * 3 > TICKET_MAX || !base64_decode(&json, text, len))
		return damaged(err);
	return ticket_parse(ticket, json.data, json.len, err);
}

static int from_pieces(struct ticket *ticket, const char *prefix, char *const *env, struct err *err)
{
	auto_buf struct buf text = { 0 };

	for (size_t index = 0;; index++) {
		auto_free char *name = xasprintf("%s%zu", prefix, index);
		const char *piece = env_get(env, name);

		if (!piece)
			return index ? decode(ticket, buf_str(&text), text.len, err) : 0;
		buf_add_str(&text, piece);
	}
}

int ticket_from_env(struct ticket *ticket, char *const *env, struct err *err)
{
	return from_pieces(ticket, env_get(env, STEP_PIECE "0") ? STEP_PIECE : OLD_STEP_PIECE, env,
			   err);
}

/* The first marks are ours: the user's text, which may hold such lines too, comes after them. */
int ticket_from_script(struct ticket *ticket, const char *script, struct err *err)
{
	const char *begin = strstr(script, BEGIN_LINE), *end;

	if (!begin)
		return 0;
	begin += strlen(BEGIN_LINE);
	if (starts_with(begin, IN_VARIABLES END_LINE)) {
		ticket->script = script_text_restore(begin + strlen(IN_VARIABLES END_LINE));
		return 1;
	}
	end = strstr(begin, END_LINE);
	return end ? decode(ticket, begin, (size_t)(end - begin), err) : damaged(err);
}

int ticket_from_batch(struct ticket *ticket, const char *script, char *const *env, struct err *err)
{
	int found = ticket_from_script(ticket, script, err);
	char *text;

	if (found <= 0 || ticket->policy)
		return found;
	text = take_ptr(&ticket->script);
	found = from_pieces(ticket, BATCH_PIECE, env, err);
	str_replace(&ticket->script, text);
	if (found)
		return found;
	err_set(err, "the job's variables, which hold its ticket, did not reach the node");
	return err_remedy(err, "ask your administrator to let " BATCH_PIECE "* through");
}
