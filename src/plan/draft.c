#include "plan/draft.h"

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"

void draft_free(struct draft *draft)
{
	struct resolved links = { .links = draft->links, .link_count = draft->link_count };

	resolved_free(&links);
	strv_free(&draft->hidden);
}

struct plan_mount *draft_find(struct draft *draft, const char *dest)
{
	for (size_t i = 0; i < draft->plan->mount_count; i++)
		if (streq(draft->plan->mounts[i].dest, dest))
			return &draft->plan->mounts[i];
	return NULL;
}

void draft_remove(struct draft *draft, const struct plan_mount *mount)
{
	struct plan *plan = draft->plan;
	struct plan_mount *slot = &plan->mounts[mount - plan->mounts];

	plan_mount_free(slot);
	*slot = plan->mounts[--plan->mount_count];
}

struct plan_mount *draft_put(struct draft *draft, enum mount_kind kind, const char *dest,
			     const char *why)
{
	const struct plan_mount *old = draft_find(draft, dest);

	if (old)
		draft_remove(draft, old);
	return plan_add(draft->plan, kind, dest, why);
}

struct plan_mount *draft_bind(struct draft *draft, const char *source, const struct stat *st,
			      const char *dest, const char *why)
{
	struct plan_mount *mount = draft_put(draft, MOUNT_BIND, dest, why);

	mount->source = xstrdup(source);
	mount->device = st->st_dev;
	mount->inode = st->st_ino;
	mount->mode = st->st_mode;
	return mount;
}

void draft_symlink(struct draft *draft, const char *dest, const char *text, const char *why)
{
	draft_put(draft, MOUNT_SYMLINK, dest, why)->source = xstrdup(text);
}

void draft_keep_links(struct draft *draft, const struct resolved *found)
{
	for (size_t i = 0; i < found->link_count; i++) {
		struct path_link *link = ARRAY_PUSH(draft->links, draft->link_count);

		link->path = xstrdup(found->links[i].path);
		link->text = xstrdup(found->links[i].text);
	}
}

void draft_keep_spelling(struct draft *draft, const char *spelled, const char *real)
{
	auto_resolved struct resolved found = { 0 };

	if (streq(spelled, real))
		return;
	if (resolve_path(spelled, &found) == 0 && streq(found.real, real)) {
		draft_keep_links(draft, &found);
	} else if (draft->job) {
		/* The job's environment uses the login node's spelling. */
		struct path_link *link = ARRAY_PUSH(draft->links, draft->link_count);

		link->path = xstrdup(spelled);
		link->text = xstrdup(real);
	}
}

struct plan_mount *draft_map(struct draft *draft, const char *path, const char *why)
{
	auto_resolved struct resolved found = { 0 };

	if (resolve_path(path, &found) < 0 || streq(found.real, "/"))
		return NULL;
	draft_keep_links(draft, &found);
	return draft_bind(draft, found.real, &found.st, found.real, why);
}

bool draft_hides(const struct draft *draft, const char *path)
{
	if (plan_shows_host(plan_mount_at(draft->plan, path)))
		return false;
	strv_each(hidden, &draft->hidden)
		if (path_within(path, *hidden))
			return true;
	return false;
}

void draft_replace_file(struct draft *draft, const char *path, const struct buf *data,
			const char *why)
{
	auto_resolved struct resolved found = { 0 };
	struct plan_mount *mount;

	if (resolve_path(path, &found) < 0 || !S_ISREG(found.st.st_mode) ||
	    draft_hides(draft, found.real))
		return;
	draft_keep_links(draft, &found);
	mount = draft_put(draft, MOUNT_FILE, found.real, why);
	mount->mode = 0644;
	buf_add(&mount->data, buf_str(data), data->len);
}

/*
 * A mount point cannot be renamed, but its parent can, and a fresh one put in its place. So each
 * directory between a writable tree and the step at @dest becomes a mount point too.
 */
static int pin_parents(struct draft *draft, const char *dest, struct err *err)
{
	auto_free char *parent = path_parent(dest);
	const struct plan_mount *tree = plan_mount_at(draft->plan, parent);
	auto_free char *top = NULL;

	if (!plan_shows_host(tree) || !(tree->flags & MOUNT_WRITABLE))
		return 0;
	top = xstrdup(tree->dest);
	for (; !streq(parent, top); str_replace(&parent, path_parent(parent))) {
		struct stat st;

		if (resolve_exact(parent, &st) < 0)
			return err_errno(err, "cannot hold %s in place", parent);
		draft_bind(draft, parent, &st, parent, "cannot be renamed")->flags =
			MOUNT_WRITABLE | MOUNT_PINS;
	}
	return 0;
}

/* Would a link at @path be on the way to another step, or beyond another link? */
static bool in_the_way(const struct plan *plan, const char *path)
{
	for (size_t i = 0; i < plan->mount_count; i++) {
		const struct plan_mount *mount = &plan->mounts[i];

		if (path_within(mount->dest, path) ||
		    (mount->kind == MOUNT_SYMLINK && path_within(path, mount->dest)))
			return true;
	}
	return false;
}

static void rebuild_link(struct draft *draft, const struct path_link *link)
{
	const struct plan_mount *place = plan_mount_at(draft->plan, link->path);
	bool ours = !place || place->kind == MOUNT_TMPFS || place->kind == MOUNT_DEV ||
		    plan_is_private_home(draft->plan, place) ||
		    (place->kind == MOUNT_BIND && !plan_shows_host(place) && S_ISDIR(place->mode) &&
		     (place->flags & MOUNT_WRITABLE));

	if (ours && !in_the_way(draft->plan, link->path))
		draft_symlink(draft, link->path, link->text, "a link on the host");
}

/* A path sorts before everything beneath it. */
static int by_dest(const void *a, const void *b)
{
	return strcmp(((const struct plan_mount *)a)->dest, ((const struct plan_mount *)b)->dest);
}

int draft_arrange(struct draft *draft, struct err *err)
{
	struct plan *plan = draft->plan;
	size_t count = plan->mount_count;

	for (size_t i = 0; i < count; i++)
		if (pin_parents(draft, plan->mounts[i].dest, err) < 0)
			return -1;
	for (size_t i = 0; i < draft->link_count; i++)
		rebuild_link(draft, &draft->links[i]);
	qsort(plan->mounts, plan->mount_count, sizeof(*plan->mounts), by_dest);
	return 0;
}
