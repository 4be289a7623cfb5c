/* Where this host keeps what would let a jail talk to Slurm without the chaperon. */
#pragma once

#include "plan/plan.h"

#define SLURM_PLACES_WHY "Slurm's and munge's own files"

/* Zeroed is empty. Paths are absolute but not canonical, and need not exist. */
struct slurm_places {
	struct strv sockets; /* where the site's files say that credentials are handed out */
	struct strv serving; /* further sockets on which munged or sackd seems to listen now */
	struct strv files;   /* configuration, keys and spool: files and directories */
	struct strv configs; /* each slurm.conf that was read */
};

void slurm_places_free(struct slurm_places *places);
#define auto_slurm_places __attribute__((cleanup(slurm_places_free)))

/*
 * Reads local files only: it starts no program, and contacts no daemon. @env is the caller's, or
 * in a job what Slurm gave the task; it may be NULL. With a @plan, sockets in the trees that it
 * shows are recognised under any name.
 */
int slurm_places_find(struct slurm_places *places, const struct policy *policy, char *const *env,
		      const struct plan *plan, struct err *err);
/* Appends the directories under which this node's PMIx plugin may put a step's session. */
int slurm_pmix_bases(const struct policy *policy, char *const *env, struct strv *bases,
		     struct err *err);
/*
 * May the file that Slurm has for a batch job's output grow after the plugin's task_exit hook? This
 * goes by the node's slurm.conf, so call clients_use_node() first.
 */
bool slurm_writes_after_task(const struct policy *policy);
