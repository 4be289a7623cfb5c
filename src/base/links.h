/* Following a path one component at a time, so that each link can be judged before it is taken. */
#pragma once

#include <sys/types.h>

#include "base/strv.h"

#define LINKS_MAX 40

struct path_link {
	char *path; /* canonical but for the link itself */
	char *text;
	uid_t owner;
};

void path_links_free(struct path_link *links, size_t count);

/* Zeroed, it follows every link. */
struct link_walk {
	/* If this says no, @path is taken as written, without a look-up. */
	bool (*may_look_up)(const char *path, const void *context);
	/* If this says no, the walk fails with EPERM. The link is then the last of @links. */
	bool (*may_follow)(const struct path_link *link, const void *context);
	const void *context;

	char *real;	  /* canonical as far as it exists; after a failure, where that was */
	int missing;	  /* ENOENT, ENOTDIR or EACCES if a component could not be found; else 0 */
	char *missing_in; /* the directory in which that was */
	char *beyond;	  /* after that EPERM: the path as the link would have continued it */
	struct path_link *links; /* those on the way, in order */
	size_t link_count;
	struct strv left; /* each place that a ".." left */
};

/* Walks the absolute @path. Returns -1 with errno set; a missing component is no failure. */
int link_walk(struct link_walk *walk, const char *path);
void link_walk_free(struct link_walk *walk);
#define auto_link_walk __attribute__((cleanup(link_walk_free)))
