/*
 * Runs outside, on the jail's text, which is checked before it is stored and again when it is read.
 * A path is not looked up for the jail: only when the user lists it. Each request is one file,
 * requests/open/ID or requests/answered/ID.
 */
#include "policy/asked.h"

#include <dirent.h>
#include <fcntl.h>
#include <time.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/audit.h"
#include "policy/granted.h"
#include "policy/hostrule.h"
#include "policy/path_trust.h"

#define OPEN "requests/open"
#define ANSWERED "requests/answered"
#define ID_LENGTH 8
#define RECORD_BYTES_MAX (64 << 10)

static bool is_id(const char *id)
{
	return id && strlen(id) == ID_LENGTH && !id[strspn(id, "0123456789abcdef")];
}

static bool has(struct json_object *request, const char *key, const char *value)
{
	return streq(json_get_str(request, key) ?: "", value);
}

bool asked_is_path(struct json_object *request)
{
	return has(request, "kind", "ro") || has(request, "kind", "rw");
}

static int check(struct json_object *request, struct err *err)
{
	const char *value = json_get_str(request, "value"),
		   *reason = json_get_str(request, "reason");
	auto_free char *clean = NULL;
	struct limit limit;

	if (!reason || !*reason || strlen(reason) > ASKED_REASON_MAX)
		return err_set(err, "a reason must have 1 to %d bytes", ASKED_REASON_MAX);
	if (!value || !*value || strlen(value) > ASKED_VALUE_MAX || text_has_control(value))
		return err_set(err, "a request must have 1 to %d bytes, and no control character",
			       ASKED_VALUE_MAX);
	if (has(request, "kind", "limit"))
		return limit_parse(&limit, value, err);
	if (has(request, "kind", "host"))
		return hostrule_check_allow(value, err);
	if (!asked_is_path(request))
		return err_set(err, "a request is for a host, a path or a limit");
	clean = value[0] == '/' ? path_clean(value) : NULL;
	return clean && streq(clean, value) ? 0 :
					      err_set(err, "the path is not absolute and plain");
}

struct json_object *asked_parse(const char *text, size_t len, struct err *err)
{
	auto_json struct json_object *request = json_parse(text, len, err);

	if (json_get_int(request, "version", 0) == ASKED_VERSION &&
	    is_id(json_get_str(request, "id")) && json_get_str(request, "state") &&
	    check(request, err) == 0)
		return take_ptr(&request);
	err_set(err, "it is damaged, or a newer sjail's");
	return NULL;
}

struct json_object *asked_new(const struct policy *policy, const char *job, const char *kind,
			      const char *value, const char *reason, struct err *err)
{
	auto_json struct json_object *request = json_object_new_object();
	auto_free char *id = text_random_hex(ID_LENGTH / 2);

	json_add_int(request, "version", ASKED_VERSION);
	json_add_str(request, "id", id);
	json_add_int(request, "time", time(NULL));
	json_add_str(request, "jail", policy->jail_id);
	json_add_text(request, "job", job);
	json_add_str(request, "kind", kind);
	json_add_str(request, "value", value);
	json_add_str(request, "reason", reason);
	json_add_str(request, "state", "open");
	return check(request, err) < 0 ? NULL : take_ptr(&request);
}

/* err->errnum is ENOENT or ESTALE if it has gone. */
static struct json_object *read_one(const struct policy *policy, const char *dir, const char *id,
				    struct err *err)
{
	auto_free char *name = xasprintf("/%s/%s", dir, id);
	auto_fd int fd = file_open_fresh(policy->project_state, name, O_RDONLY | O_NONBLOCK);
	auto_buf struct buf text = { 0 };
	struct json_object *request = NULL;

	if (fd < 0 || buf_read_all(&text, fd, RECORD_BYTES_MAX) < 0) {
		err_errno(err, "cannot read the request %s", id);
	} else if (!(request = asked_parse(buf_str(&text), text.len, err))) {
		err_prefix(err, "cannot use %s%s", policy->project_state, name);
		err_remedy(err, "remove that file");
	}
	return request;
}

static bool has_gone(const struct err *err)
{
	return err->errnum == ENOENT || err->errnum == ESTALE;
}

struct json_object *asked_find(const struct policy *policy, const char *id, struct err *err)
{
	/* It may move between two looks. */
	static const char *const places[] = { ANSWERED, OPEN, ANSWERED };

	for (size_t i = 0; is_id(id) && i < ARRAY_LEN(places); i++) {
		struct json_object *request = read_one(policy, places[i], id, err);

		if (request || !has_gone(err))
			return request;
	}
	err_set(err, "this project has no request \"%.64s\"", id);
	err_remedy(err, "`sjail --requests`, in the project and outside the jail, lists them");
	return NULL;
}

static int by_time(const void *first, const void *second)
{
	int64_t a = json_get_int(*(struct json_object *const *)first, "time", 0);
	int64_t b = json_get_int(*(struct json_object *const *)second, "time", 0);

	return (a > b) - (a < b);
}

/* An answer is stored before the request is removed, and a listing may store that once more. */
static bool is_answered(const struct policy *policy, const char *id)
{
	auto_free char *file = xasprintf("%s/" ANSWERED "/%s", policy->project_state, id);

	return access(file, F_OK) == 0;
}

struct json_object *asked_open(const struct policy *policy, struct err *err)
{
	auto_json struct json_object *list = json_object_new_array();
	auto_fd int fd = file_open_fresh(policy->project_state, "/" OPEN, O_RDONLY | O_DIRECTORY);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);

	if (!dir && errno == ENOENT)
		return take_ptr(&list);
	if (!dir) {
		err_errno(err, "cannot read the project's requests");
		return NULL;
	}
	take_fd(&fd);
	for (const struct dirent *entry; list && (entry = readdir(dir));) {
		struct json_object *request;

		if (!is_id(entry->d_name) || is_answered(policy, entry->d_name))
			continue;
		request = read_one(policy, OPEN, entry->d_name, err);
		if (request)
			json_object_array_add(list, request);
		else if (!has_gone(err))
			json_object_put(take_ptr(&list));
	}
	closedir(dir);
	if (list)
		json_object_array_sort(list, by_time);
	return take_ptr(&list);
}

static int store(const struct policy *policy, const char *place, struct json_object *request,
		 struct err *err)
{
	auto_free char *dir = path_join(policy->project_state, place);
	auto_free char *file = path_join(dir, json_get_str(request, "id"));
	auto_free char *text = xasprintf("%s\n", json_text(request));

	if (file_make_dirs(dir, 0700) < 0 ||
	    file_replace(AT_FDCWD, file, text, strlen(text), 0600) < 0)
		return err_errno(err, "cannot store the request");
	return 0;
}

static void copy_texts(struct json_object *to, struct json_object *from, const char *keys)
{
	auto_strv struct strv each = { 0 };

	strv_split(&each, keys, " ");
	strv_each(key, &each)
		json_add_text(to, *key, json_get_str(from, *key));
}

static int record(const struct policy *policy, const char *event, struct json_object *request,
		  struct err *err)
{
	auto_json struct json_object *fields = json_object_new_object();

	copy_texts(fields, request, "id job kind value real reason state answer");
	return audit_write(policy, event, fields, err);
}

int asked_add(const struct policy *policy, struct json_object **request, struct err *err)
{
	auto_json struct json_object *list = asked_open(policy, err);

	if (!list)
		return -1;
	for (size_t i = 0; i < json_object_array_length(list); i++) {
		struct json_object *old = json_object_array_get_idx(list, i);

		if (!has(old, "kind", json_get_str(*request, "kind")) ||
		    !has(old, "value", json_get_str(*request, "value")))
			continue;
		json_object_put(*request);
		*request = json_object_get(old);
		return 0;
	}
	if (json_object_array_length(list) >= ASKED_OPEN_MAX) {
		err_set(err, "this project has %d open requests, which is the limit",
			ASKED_OPEN_MAX);
		return err_remedy(err, "wait until the user has answered some");
	}
	if (record(policy, "ask", *request, err) < 0 || store(policy, OPEN, *request, err) < 0)
		return -1;
	granted_announce(policy);
	return 1;
}

static int fix_place(const struct policy *policy, struct json_object *request, struct err *err)
{
	auto_walk struct walk walk = { 0 };
	const char *value = json_get_str(request, "value");

	if (!asked_is_path(request) || json_get_str(request, "real"))
		return 0;
	json_add_str(request, "real", walk_path(&walk, value, err) < 0 ? value : walk.real);
	return store(policy, OPEN, request, err);
}

struct json_object *asked_report(const struct policy *policy, bool fix, struct err *err)
{
	auto_json struct json_object *list = asked_open(policy, err);

	for (size_t i = 0; list && i < json_object_array_length(list); i++) {
		struct json_object *request = json_object_array_get_idx(list, i), *item;

		if (fix && fix_place(policy, request, err) < 0)
			return NULL;
		item = json_object_new_object();
		copy_texts(item, request, "id jail job kind value real reason");
		json_add_int(item, "time", json_get_int(request, "time", 0));
		json_object_array_put_idx(list, i, item);
	}
	return take_ptr(&list);
}

int asked_close(const struct policy *policy, struct json_object *request, bool approved,
		const char *answer, struct err *err)
{
	auto_free char *file =
		xasprintf("%s/" OPEN "/%s", policy->project_state, json_get_str(request, "id"));

	json_add_str(request, "state", approved ? "approved" : "rejected");
	json_add_text(request, "answer", answer);
	if (record(policy, "answer", request, err) < 0 || store(policy, ANSWERED, request, err) < 0)
		return -1;
	return unlink(file) < 0 && errno != ENOENT ? err_errno(err, "cannot remove %s", file) : 0;
}

void asked_describe(struct buf *out, struct json_object *request)
{
	buf_add_str(out, has(request, "kind", "ro")   ? "to read " :
			 has(request, "kind", "rw")   ? "to write " :
			 has(request, "kind", "host") ? "to reach " :
							"for the limit ");
	text_escape(out, json_get_str(request, "value"));
}
