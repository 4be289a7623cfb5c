/*
 * A plan in the making. Steps are added in any order, one for each path, and sorted at the end.
 * plan_build() goes through the stages below in their order here.
 */
#pragma once

#include "base/layout.h"
#include "plan/host_path.h"
#include "plan/plan.h"

#define DRAFT_SSH_AGENT INSIDE_DIR "/ssh-agent"

struct draft {
	struct plan *plan;
	const struct policy *policy;
	char *const *env; /* NULL in a job */
	const struct plan_job *job;
	struct path_link *links; /* to rebuild wherever no bind shows them */
	size_t link_count;
	struct strv hidden; /* canonical; those that needed no step included */
};

void draft_free(struct draft *draft);

/* The step at exactly @dest, or NULL. Like all pointers to steps, valid until the next change. */
struct plan_mount *draft_find(struct draft *draft, const char *dest);
void draft_remove(struct draft *draft, const struct plan_mount *mount);
/* Adds a step, in place of any other at @dest. */
struct plan_mount *draft_put(struct draft *draft, enum mount_kind kind, const char *dest,
			     const char *why);
/* Likewise a bind of @source, which is what @st describes. */
struct plan_mount *draft_bind(struct draft *draft, const char *source, const struct stat *st,
			      const char *dest, const char *why);
void draft_symlink(struct draft *draft, const char *dest, const char *text, const char *why);
/* Notes the links that led to @found, so that the same spelling works inside. */
void draft_keep_links(struct draft *draft, const struct resolved *found);
/* The same for @spelled, provided that it still leads to @real. */
void draft_keep_spelling(struct draft *draft, const char *spelled, const char *real);
/* Shows one of the host's own paths at its place, with its links. Returns NULL if it is absent. */
struct plan_mount *draft_map(struct draft *draft, const char *path, const char *why);
/* Puts a file that holds @data where the host's @path leads, unless that place is hidden. */
void draft_replace_file(struct draft *draft, const char *path, const struct buf *data,
			const char *why);
/* Is the canonical @path out of sight, whether or not something would have shown it? */
bool draft_hides(const struct draft *draft, const char *path);

/* system.c: system directories, devices, and what the jail has of its own. */
void draft_system(struct draft *draft);
int draft_devices(struct draft *draft, struct err *err);
/* home.c */
int draft_home(struct draft *draft, struct err *err);
/* trees.c: the project, and the paths that rules and the job add. */
int draft_trees(struct draft *draft, struct err *err);
/* socket_dirs.c: the canonical path to keep out for @socket: its directory, if that is its own. */
char *draft_socket_place(const char *socket);
/* Keeps out whatever is at @place now or later, where a tree would show it; or refuses. */
int draft_leave_out(struct draft *draft, const char *place, struct err *err);
/* hide_protect.c: what is hidden, then what is protected. */
int draft_hide(struct draft *draft, struct err *err);
int draft_protect(struct draft *draft, struct err *err);
/* etc.c: the files of /etc that differ inside. */
void draft_etc(struct draft *draft);
/* commands.c: sjail's own programs, the shims and blocked commands. */
int draft_commands(struct draft *draft, struct err *err);
/* copies.c: for a home that has no backing directory. */
void draft_home_copies(struct draft *draft);
/* automounts.c: binds what the trees' automounts lead to, and takes their triggers away. */
int draft_automounts(struct draft *draft, struct err *err);
/* draft.c: pins parents, rebuilds links and sorts. */
int draft_arrange(struct draft *draft, struct err *err);
/* env.c */
void draft_env(struct draft *draft);
/* The remaining stages append to the sorted steps, since each goes on top of what is there. */
/* job_steps.c: what a step needs of its node, and its script. */
int draft_job(struct draft *draft, struct err *err);
/* credential_files.c: takes the credentials' files out of view, with or without a proxy. */
int draft_hide_credentials(struct draft *draft, struct err *err);
/* The placeholders, login files and certificates for the credentials that sjail-proxy finds. */
int draft_credentials(struct draft *draft, struct err *err);
/* proxy_setup.c: the way to the proxy. */
void draft_proxy(struct draft *draft);
/* env.c: the variables that get their values as the jail starts. */
void draft_late_env(struct draft *draft);
