/* The supervisor's side of the mount watcher: it starts it, and tells the user of each loss. */
#pragma once

#include "jail/backend/jail_state.h"

/*
 * Call it when init is ready, before anything runs in the jail. It refuses a jail that could itself
 * uncover what is hidden, unless that gap is accepted.
 */
int lost_mounts_start(struct jail *jail, struct err *err);
/* Readable when there is something to tell; -1 without a watcher. */
int lost_mounts_fd(const struct jail *jail);
/*
 * Tells of one loss: in the audit log, and through the connection to @task, or on stderr if that is
 * -1. Fails if the jail has been ended for it, or must end because the watcher has.
 */
int lost_mounts_serve(const struct jail *jail, int task, struct err *err);
/* Call it once the jail has ended. It tells of the losses that are left. */
void lost_mounts_finish(struct jail *jail);

/* The jail's mount namespace, and its open table of mounts; -1 without a watcher. */
int lost_mounts_namespace(const struct jail *jail);
int lost_mounts_table(const struct jail *jail);
/*
 * Starts a further watcher, for the tree @steps that has just been added, or else ends the jail.
 * Serve and finish the result as the `lost` of a jail; the jail ends if the caller does.
 */
struct lost_mounts *lost_mounts_watch_more(const struct jail *jail, const struct plan *steps);
/* Says whether the mounts within @path go on purpose, and are not to be restored. */
void lost_mounts_excuse(const struct lost_mounts *lost, const char *path, bool excused);
bool lost_mounts_excused(const struct lost_mounts *lost, const char *path);
/* Ends and frees a further watcher, which may be NULL, while the jail goes on. */
void lost_mounts_cancel(struct lost_mounts *lost);
