/*
 * The state directory:
 *
 *	projects/ID/project.json	whose directory this is
 *	projects/ID/home, jobs, audit	and whatever else policy_state_subdir() was asked for
 *	written/HASH			one for each tree that a jail has been able to write
 *	elsewhere/HASH			one for each other state directory of the user's
 *
 * The usual directory, ~/.local/state/sjail, gets the last two kinds wherever the state is, if it
 * can be written. So a change of state_dir does not forget what jails could write.
 */
#pragma once

#include "policy/policy.h"

#define STATE_VERSION 1
#define STATE_OWNER_FILE "project.json"

/* $XDG_STATE_HOME/sjail, or its default. */
char *state_default_dir(const struct policy *policy, char *const *env);
/* Makes policy->state_dir canonical, and sets policy->project_state. */
int state_locate(struct policy *policy, struct err *err);
/* The name under projects/ for the canonical path @project. */
char *state_project_id(const char *project);
/* The path that the file @record, a project.json or one in written/, is about; or NULL. */
char *state_read_record(const char *record);

/*
 * A text that stands for this very project.json as long as it is unchanged, if it is the project's;
 * else NULL. A node that finds the same stamp need not read the file again.
 */
char *state_stamp(const struct policy *policy);

/* Appends the user's other state directories that are on record and still exist. */
void state_list_others(const struct policy *policy, struct strv *directories);

/* In a project's state: the copies that its jails write in place of protected files. */
#define STATE_COPIES "copies-v1/shown"

/* 32 hex digits that stand for @path, or any text. Collisions can be chosen. */
char *state_hash(const char *path);
/* Is @path within the private home of any project, or its STATE_COPIES? */
bool state_is_private_home(const struct policy *policy, const char *path);
/* The tree around the canonical @path that some jail has been able to write, or NULL. */
char *state_written_tree(const struct policy *policy, const char *path);
/* Forgets that jails could write the canonical @tree. */
int state_forget_tree(const struct policy *policy, const char *tree, struct err *err);
