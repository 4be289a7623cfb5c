/*
 * The process that has a running jail follow its project's grants, and tells the user of its jobs'
 * requests. It looks when it is asked to, and on a login node when another host has announced a
 * change. It may wait for a filesystem, which the supervisor and the mount watcher must not.
 */
#pragma once

#include "jail/backend/jail_state.h"

/* After lost_mounts_start(). */
int grant_follower_start(struct jail *jail, struct err *err);
/* Has it look now. Returns what live_trees_update() does, for the caller to free; or NULL. */
struct json_object *grant_follower_ask(const struct jail *jail, struct err *err);
/* Once the jail has ended. */
void grant_follower_finish(struct jail *jail);
