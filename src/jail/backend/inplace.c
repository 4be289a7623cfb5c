#include "jail/backend/inplace.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "jail/backend/backend.h"
#include "jail/backend/mountpoint.h"
#include "jail/relocation.h"
#include "plan/agent/agent.h"
#include "plan/user_packages.h"

#define RUNTIME_NAME "run"

static void free_paths(struct inplace_path *paths, size_t count)
{
	for (size_t i = 0; i < count; i++)
		free(paths[i].path);
	free(paths);
}

void inplace_free(struct inplace *view)
{
	free_paths(view->grants, view->grant_count);
	free_paths(view->holes, view->hole_count);
	strv_free(&view->places);
}

void inplace_grant(struct inplace *view, const char *path, unsigned int flags)
{
	*ARRAY_PUSH(view->grants, view->grant_count) =
		(struct inplace_path){ xstrdup(path), flags, NULL };
}

int inplace_list(const char *dir, struct strv *paths)
{
	DIR *stream = opendir(dir);
	const struct dirent *entry;

	if (!stream)
		return -1;
	while ((entry = readdir(stream)))
		if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
			strv_take(paths, path_join(dir, entry->d_name));
	closedir(stream);
	return 0;
}

static void replace_runtime(struct buf *out, const char *data, size_t len, const struct jail *jail)
{
	const char *end = data + len, *found;

	while ((found = memmem(data, (size_t)(end - data), INSIDE_DIR, strlen(INSIDE_DIR)))) {
		buf_add(out, data, (size_t)(found - data));
		buf_addf(out, "%s/" RUNTIME_NAME, jail->stage.path);
		data = found + strlen(INSIDE_DIR);
	}
	buf_add(out, data, (size_t)(end - data));
}

/* Makes @step at @name in the stage. A bind becomes a link to its source. */
static int copy_step(const struct jail *jail, const struct plan_mount *step, const char *name,
		     struct err *err)
{
	auto_free char *above = path_parent(name);
	auto_fd int parent = mountpoint_make(jail->stage.fd, above, true, 0700);
	auto_buf struct buf text = { 0 };
	auto_free char *written = NULL;
	int result;

	if (step->kind == MOUNT_FILE && parent >= 0) {
		/* A job's script is the user's, and stays as it is. */
		if (path_within(step->dest, INSIDE_DIR))
			replace_runtime(&text, buf_str(&step->data), step->data.len, jail);
		else
			buf_add(&text, buf_str(&step->data), step->data.len);
		written = stage_write(&jail->stage, name, &text, step->mode, err);
		return written ? 0 : -1;
	}
	if (step->kind == MOUNT_SYMLINK)
		replace_runtime(&text, step->source, strlen(step->source), jail);
	else if (step->kind == MOUNT_BIND)
		buf_add_str(&text, step->source);
	result = text.len ? symlinkat(text.data, parent, path_base(name)) :
			    mkdirat(parent, path_base(name), 0700);
	if (result < 0 && errno != EEXIST)
		return err_errno(err, "cannot make %s/%s", jail->stage.path, name);
	return 0;
}

/* Variables may spell a path by way of a home that is a link. */
static void note_place(struct inplace *view, const struct jail *jail, const char *dest,
		       const char *place)
{
	const struct policy *policy = jail->spec->policy;
	auto_free char *spelled = NULL;

	if (!streq(policy->home, policy->real_home) && path_within(dest, policy->real_home)) {
		spelled = xasprintf("%s%s", policy->home, dest + strlen(policy->real_home));
		relocation_note(&view->places, spelled, streq(dest, place) ? spelled : place);
	}
	relocation_note(&view->places, dest, place);
}

static char *find_place(const struct inplace *view, const char *dest)
{
	char *place = xstrdup(dest);

	relocation_carry_path(&place, NULL, view->places.v);
	return place;
}

/* A writable tmpfs becomes a directory with a short name, since sockets will be made in it. */
static int move_tmpfs(struct inplace *view, const struct jail *jail, const struct plan_mount *step,
		      struct err *err)
{
	auto_free char *name = xasprintf("%zu", view->grant_count);
	auto_free char *path = path_join(jail->stage.path, name);

	note_place(view, jail, step->dest, path);
	inplace_grant(view, path, MOUNT_WRITABLE);
	return copy_step(jail, step, name, err);
}

static void add_bind(struct inplace *view, const struct jail *jail, const struct plan_mount *step)
{
	auto_free char *place = find_place(view, step->dest);

	inplace_grant(view, step->source, step->flags & (MOUNT_WRITABLE | MOUNT_DEVICES));
	view->grants[view->grant_count - 1].step = step;
	if (user_packages_moved(step))
		note_place(view, jail, step->source, step->source);
	else if (!path_within(step->dest, INSIDE_DIR) && !streq(place, step->source) &&
		 (plan_shows_host(step) || !S_ISREG(step->mode)))
		note_place(view, jail, step->dest, step->source);
}

/* Is @step a copy of one of the user's files, without its secrets? */
static bool covers_secrets(const struct jail *jail, const struct plan_mount *step)
{
	return step->kind == MOUNT_FILE && (step->layer > LAYER_DEFAULT ||
					    path_within(step->dest, jail->spec->policy->real_home));
}

/* The name in the stage under which @step is to be made, or NULL if it is not. */
static char *stage_name(struct inplace *view, const struct jail *jail,
			const struct plan_mount *step, const struct plan_mount *enclosing)
{
	auto_free char *place = NULL;

	if (path_within(step->dest, INSIDE_DIR))
		return xasprintf(RUNTIME_NAME "%s", step->dest + strlen(INSIDE_DIR));
	if (step->kind == MOUNT_BIND || (plan_shows_host(enclosing) && !covers_secrets(jail, step)))
		return NULL;
	if (enclosing && enclosing->kind == MOUNT_TMPFS && (enclosing->flags & MOUNT_WRITABLE)) {
		place = find_place(view, step->dest);
	} else if (step->kind == MOUNT_FILE) {
		place = xasprintf("%s/" RUNTIME_NAME "/files%s", jail->stage.path, step->dest);
		note_place(view, jail, step->dest, place);
	}
	if (!place || !path_within(place, jail->stage.path))
		return NULL;
	return xstrdup(place + strlen(jail->stage.path) + 1);
}

static int add_step(struct inplace *view, const struct jail *jail, size_t index, struct err *err)
{
	const struct plan_mount *step = &jail->spec->plan->mounts[index];
	const struct plan_mount *enclosing =
		mountpoint_enclosing(jail->spec->plan, index, step->dest);
	bool other_directory =
		step->kind == MOUNT_TMPFS ||
		(step->kind == MOUNT_BIND && S_ISDIR(step->mode) && !plan_shows_host(step));
	auto_free char *name = NULL;

	/* Nothing here can put a private copy in a file's place, so their directory is left out. */
	if ((step->flags & MOUNT_STAND_IN) && !plan_shows_host(step))
		return 0;
	/* In the host's own mount namespace, an automount works as it is. */
	if ((step->flags & MOUNT_AUTOMOUNTS) && !jail->backend->mounts)
		return 0;
	if (plan_shows_host(enclosing) &&
	    (other_directory || step->kind == MOUNT_HIDE || covers_secrets(jail, step)))
		*ARRAY_PUSH(view->holes, view->hole_count) =
			(struct inplace_path){ xstrdup(step->dest), enclosing->flags, step };
	if (step->kind == MOUNT_TMPFS && (step->flags & MOUNT_WRITABLE))
		return move_tmpfs(view, jail, step, err);
	if (step->kind == MOUNT_BIND)
		add_bind(view, jail, step);
	name = stage_name(view, jail, step, enclosing);
	return name ? copy_step(jail, step, name, err) : 0;
}

/* git stops at a config that it may not read, so it is told where the filtered one is. */
static void redirect_git(const struct inplace *view, struct jail *jail)
{
	static const char *const names[] = { ".gitconfig", ".config/git/config" };

	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		auto_free char *path = path_join(jail->spec->policy->real_home, names[i]);
		auto_free char *real = realpath(path, NULL);
		auto_free char *place = real ? find_place(view, real) : NULL;

		if (place && !streq(place, real) &&
		    !env_get(jail->launch.env.v, "GIT_CONFIG_GLOBAL"))
			env_set(&jail->launch.env, "GIT_CONFIG_GLOBAL", real);
	}
}

static void adapt_environment(struct inplace *view, struct jail *jail, const char *runtime)
{
	const struct policy *policy = jail->spec->policy;
	struct strv *env = &jail->launch.env;

	if (policy->fs.home != HOME_READ)
		env_set(env, "HOME", policy->real_home);
	else
		redirect_git(view, jail);
	if (!env_get(env->v, "TMPDIR"))
		env_set(env, "TMPDIR", "/tmp");
	if (!env_get(env->v, "TMUX_TMPDIR"))
		env_set(env, "TMUX_TMPDIR", "/tmp");
	env_set(&view->places, RUNTIME_VARIABLE, runtime);
	relocation_carry_env(env, view->places.v);
}

int inplace_build(struct inplace *view, struct jail *jail, struct err *err)
{
	auto_free char *resolver = realpath("/etc/resolv.conf", NULL);
	auto_free char *runtime = NULL, *home = NULL;
	auto_fd int dir = -1;

	if (stage_make(&jail->stage, err) < 0)
		return -1;
	runtime = path_join(jail->stage.path, RUNTIME_NAME);
	dir = mountpoint_make(jail->stage.fd, RUNTIME_NAME, true, 0700);
	if (dir < 0)
		return err_errno(err, "cannot set up %s", runtime);
	if (jail_listen(jail, dir, err) < 0)
		return -1;
	for (size_t i = 0; i < jail->spec->plan->mount_count; i++)
		if (add_step(view, jail, i, err) < 0)
			return -1;
	inplace_grant(view, runtime, 0);
	if (resolver && path_within(resolver, "/run"))
		inplace_grant(view, resolver, 0);
	adapt_environment(view, jail, runtime);
	home = find_place(view, jail->spec->policy->real_home);
	return agent_in_place(jail->spec->plan, jail->spec->policy, home, err);
}
