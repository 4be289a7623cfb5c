/*
 * Each grant is one file, which a rename puts in place, so many writers on many hosts need no lock.
 * A project without grants costs a start one look-up.
 */
#include "policy/granted.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/enforce.h"
#include "policy/path_trust.h"
#include "policy/state.h"

#define LIMITS "slurm.limits."
#define GRANT_BYTES_MAX (64 << 10)
#define ENTRY_MAX 128
#define SUFFIX ".json"

static const char *const kinds[] = { "ro", "rw", "limit" };

const char *grant_kind_name(enum grant_kind kind)
{
	return kinds[kind];
}

void granted_free(struct granted *list)
{
	for (size_t i = 0; i < list->n; i++) {
		free(list->v[i].value);
		free(list->v[i].real);
	}
	free(list->v);
	*list = (struct granted){ 0 };
}

const struct key *limit_key(const char *text)
{
	auto_free char *given = env_name(text);
	auto_free char *name = xasprintf("%s%s", starts_with(given, LIMITS) ? "" : LIMITS, given);

	return key_find(name);
}

static int refuse_key(const char *text, struct err *err)
{
	auto_buf struct buf names = { 0 };

	keys_each(key)
		if (starts_with(key->name, LIMITS))
			buf_addf(&names, "%s%s", names.len ? ", " : "", key->name + strlen(LIMITS));
	err_set(err, "\"%.100s\" is not KEY=VALUE for one of Slurm's limits", text);
	return err_remedy(err, "the keys are %s", buf_str(&names));
}

int limit_parse(struct limit *limit, const char *text, struct err *err)
{
	const char *value = strchr(text, '=');
	unsigned long long number;

	*limit = (struct limit){ .key = limit_key(text), .number = -1 };
	if (!limit->key || !value)
		return refuse_key(text, err);
	value++;
	if (limit->key->type == KEY_LIST) {
		limit->entry = value;
		if (!*value || strlen(value) > ENTRY_MAX || text_has_control(value) ||
		    strpbrk(value, ", "))
			return err_set(err, "%s takes one name", limit->key->name);
		return limit->key->check ? limit->key->check(value, err) : 0;
	}
	if (text_to_uint(value, INT32_MAX, &number))
		limit->number = (int64_t)number;
	else if (!streq(value, "null"))
		return err_set(err, "%s takes a number from 0 to %d, or null for no limit",
			       limit->key->name, INT32_MAX);
	return 0;
}

char *limit_text(const struct limit *limit)
{
	const char *name = limit->key->name + strlen(LIMITS);

	if (limit->entry || limit->number < 0)
		return xasprintf("%s=%s", name, limit->entry ?: "null");
	return xasprintf("%s=%" PRId64, name, limit->number);
}

bool limit_holds(const struct limit *limit, const struct policy *policy)
{
	const struct rules *list = KEY_FIELD(const struct rules, policy, limit->key);

	if (limit->entry)
		return !list->n || rules_have(list, limit->entry);
	return key_get(policy, limit->key) == limit->number;
}

static bool is_clean(const char *path)
{
	auto_free char *clean = path && path[0] == '/' ? path_clean(path) : NULL;

	return clean && streq(clean, path);
}

int granted_parse(struct granted *list, const char *text, size_t len, struct err *err)
{
	auto_json struct json_object *object = json_parse(text, len, err);
	const char *kind = json_get_str(object, "kind") ?: "";
	const char *value = json_get_str(object, "value"), *real = json_get_str(object, "real");
	struct limit limit;
	size_t i = 0;

	while (i < ARRAY_LEN(kinds) && !streq(kinds[i], kind))
		i++;
	if (json_get_int(object, "version", 0) != GRANTED_VERSION || i == ARRAY_LEN(kinds) ||
	    !value ||
	    (i == GRANT_LIMIT ? real || limit_parse(&limit, value, err) < 0 :
				!is_clean(value) || !is_clean(real)))
		return err_set(err, "it is damaged, or a newer sjail's");
	*ARRAY_PUSH(list->v, list->n) = (struct grant){ i, xstrdup(value), xstrdup(real) };
	return 0;
}

static int read_one(struct granted *list, int dir, const char *name, struct err *err)
{
	auto_buf struct buf text = { 0 };

	if (file_read(dir, name, &text, GRANT_BYTES_MAX) == 0)
		return granted_parse(list, buf_str(&text), text.len, err);
	return errno == ENOENT || errno == ESTALE ? 0 : err_set(err, "%s", strerror(errno));
}

/* A tree comes before what lies in it. */
static int by_path(const void *left, const void *right)
{
	const struct grant *a = left, *b = right;

	return strcmp(a->real ?: a->value, b->real ?: b->value);
}

int granted_read(const struct policy *policy, struct granted *list, bool fresh, struct err *err)
{
	auto_free char *path = path_join(policy->project_state, GRANTED_DIR);
	auto_fd int fd = fresh ? file_open_fresh(policy->project_state, "/" GRANTED_DIR,
						 O_RDONLY | O_DIRECTORY) :
				 open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	int result = 0;

	if (!dir)
		return errno == ENOENT || errno == ENOTDIR || errno == EACCES ?
			       0 :
			       err_errno(err, "cannot read the grants in %s", path);
	take_fd(&fd);
	for (const struct dirent *entry; result == 0 && (entry = readdir(dir));) {
		if (!ends_with(entry->d_name, SUFFIX) ||
		    read_one(list, dirfd(dir), entry->d_name, err) == 0)
			continue;
		err_prefix(err, "cannot use the grant %s/%s", path, entry->d_name);
		result = err_remedy(err, "remove that file");
	}
	closedir(dir);
	if (list->n)
		qsort(list->v, list->n, sizeof(*list->v), by_path);
	return result;
}

static char *file_of(const struct policy *policy, const struct grant *grant)
{
	const struct key *key = grant->real ? NULL : limit_key(grant->value);
	auto_free char *id = state_project_id(key && key_is_scalar(key) ? key->name :
					      grant->real		?:
									  grant->value);

	return xasprintf("%s/" GRANTED_DIR "/%s" SUFFIX, policy->project_state, id);
}

int granted_store(const struct policy *policy, const struct grant *grant, struct err *err)
{
	auto_json struct json_object *object = json_object_new_object();
	auto_free char *dir = policy_state_subdir(policy, GRANTED_DIR, err);
	auto_free char *file = file_of(policy, grant), *text = NULL;
	auto_granted struct granted all = { 0 };

	if (!dir || granted_read(policy, &all, true, err) < 0)
		return -1;
	if (all.n >= GRANTED_MAX && access(file, F_OK) < 0) {
		err_set(err, "this project has %d grants of paths and limits, which is the limit",
			GRANTED_MAX);
		return err_remedy(err, "revoke some, or grant a directory that holds them");
	}
	json_add_int(object, "version", GRANTED_VERSION);
	json_add_str(object, "kind", kinds[grant->kind]);
	json_add_str(object, "value", grant->value);
	json_add_str(object, "real", grant->real);
	text = xasprintf("%s\n", json_text(object));
	if (file_replace(AT_FDCWD, file, text, strlen(text), 0600) < 0)
		return err_errno(err, "cannot write %s", file);
	return 0;
}

int granted_remove(const struct policy *policy, const struct grant *grant, struct err *err)
{
	auto_free char *file = file_of(policy, grant);

	return unlink(file) < 0 && errno != ENOENT ? err_errno(err, "cannot remove %s", file) : 0;
}

static int apply_limit(struct policy *policy, const char *text, const char *origin, struct err *err)
{
	const struct rule *source;
	auto_free char *before = NULL;
	struct limit limit;

	if (limit_parse(&limit, text, err) < 0)
		return -1;
	if (limit.entry) {
		struct rules *list = KEY_FIELD(struct rules, policy, limit.key);

		if (!limit_holds(&limit, policy) && list->v[0].layer != LAYER_PROJECT)
			rules_add(list, limit.entry, LAYER_GRANT, origin);
		return 0;
	}
	source = policy_source(policy, limit.key->name);
	if (source && source->layer == LAYER_FLAG)
		return 0;
	if (source && source->layer == LAYER_PROJECT &&
	    !key_within(limit.key, limit.number, key_get(policy, limit.key)))
		return 0;
	before = limit_text(&(struct limit){ limit.key, key_get(policy, limit.key), NULL });
	rules_add(&policy->slurm.ungranted, before, source ? source->layer : LAYER_DEFAULT,
		  source ? source->origin : origin);
	key_put(policy, limit.key, limit.number);
	policy_set_source(policy, limit.key, LAYER_GRANT, origin);
	return 0;
}

int grant_apply(struct policy *policy, const struct grant *grant, struct err *err)
{
	auto_free char *origin = xasprintf("sjail --grant-%s, until --revoke", kinds[grant->kind]);
	auto_walk struct walk walk = { 0 };

	if (grant->kind == GRANT_LIMIT)
		return apply_limit(policy, grant->value, origin, err);
	if (walk_path(&walk, grant->real, err) < 0 || !streq(walk.real, grant->real)) {
		err_set(err, "%s was granted, but a link has taken its place", grant->real);
		return err_remedy(err, "check who changed it, and run `sjail --revoke %s`",
				  grant->real);
	}
	if (!walk.absent)
		rules_add(grant->kind == GRANT_RW ? &policy->fs.rw : &policy->fs.ro, grant->value,
			  LAYER_GRANT, origin)
			->real = take_ptr(&walk.real);
	return 0;
}

int granted_load(struct policy *policy, struct err *err)
{
	auto_granted struct granted all = { 0 };

	if (granted_read(policy, &all, false, err) < 0)
		return -1;
	for (size_t i = 0; i < all.n; i++)
		if (grant_apply(policy, &all.v[i], err) < 0)
			return -1;
	return all.n ? enforce_scalars(policy, ENFORCE_AT_START, err) : 0;
}

/* The directory itself, since NFS may long remember that a name in it was absent. */
void granted_announce(const struct policy *policy)
{
	(void)utimensat(AT_FDCWD, policy->project_state, NULL, 0);
}

int64_t granted_stamp(const struct policy *policy)
{
	struct statx st;

	if (statx(AT_FDCWD, policy->project_state, AT_STATX_FORCE_SYNC, STATX_CTIME, &st) < 0)
		return clock_ms();
	return st.stx_ctime.tv_sec * 1000000000 + st.stx_ctime.tv_nsec;
}
