#include "base/links.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"

void path_links_free(struct path_link *links, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		free(links[i].path);
		free(links[i].text);
	}
	free(links);
}

void link_walk_free(struct link_walk *walk)
{
	free(walk->real);
	free(walk->missing_in);
	free(walk->beyond);
	path_links_free(walk->links, walk->link_count);
	strv_free(&walk->left);
	*walk = (struct link_walk){ 0 };
}

static char *continuation(const struct path_link *link, const char *rest)
{
	auto_free char *directory = path_parent(link->path);
	auto_free char *target = NULL;
	const char *text = link->text;

	/* The directory is canonical, so these need no look-up. */
	for (; starts_with(text, "../"); text += 2 + strspn(text + 2, "/"))
		str_replace(&directory, path_parent(directory));
	target = path_join(directory, text);
	return xasprintf("%s%s", target, rest);
}

/* Steps back from the link at walk->real, and returns the path that is left to walk. */
static char *follow(struct link_walk *walk, uid_t owner, const char *rest)
{
	char text[PATH_MAX];
	ssize_t length = readlink(walk->real, text, sizeof(text));
	struct path_link *link;

	if (length < 0) {
		/* A link that vanishes now may be back at once: it must not pass for absent. */
		errno = errno == ENOENT ? EAGAIN : errno;
		return NULL;
	}
	if (length == sizeof(text) || walk->link_count == LINKS_MAX) {
		errno = ELOOP;
		return NULL;
	}
	link = ARRAY_PUSH(walk->links, walk->link_count);
	*link = (struct path_link){ xstrdup(walk->real), xstrndup(text, (size_t)length), owner };
	if (walk->may_follow && !walk->may_follow(link, walk->context)) {
		walk->beyond = continuation(link, rest);
		errno = EPERM;
		return NULL;
	}
	str_replace(&walk->real, link->text[0] == '/' ? xstrdup("/") : path_parent(link->path));
	return xasprintf("%s/%s", link->text, rest);
}

int link_walk(struct link_walk *walk, const char *path)
{
	auto_free char *todo = xstrdup(path);
	const char *rest = todo;

	walk->real = xstrdup("/");
	while (*(rest += strspn(rest, "/"))) {
		auto_free char *name = xstrndup(rest, strcspn(rest, "/"));
		struct stat st;

		rest += strlen(name);
		if (streq(name, "."))
			continue;
		if (streq(name, "..")) {
			strv_push(&walk->left, walk->real);
			str_replace(&walk->real, path_parent(walk->real));
			continue;
		}
		str_replace(&walk->real, path_join(walk->real, name));
		if (walk->missing ||
		    (walk->may_look_up && !walk->may_look_up(walk->real, walk->context)))
			continue;
		if (lstat(walk->real, &st) < 0) {
			if (errno != ENOENT && errno != ENOTDIR && errno != EACCES)
				return -1;
			walk->missing = errno;
			walk->missing_in = path_parent(walk->real);
		} else if (S_ISLNK(st.st_mode)) {
			char *next = follow(walk, st.st_uid, rest);

			if (!next)
				return -1;
			str_replace(&todo, next);
			rest = todo;
		}
	}
	return 0;
}
