/*
 * The steps that a backend with a root of its own really takes. The kernel detaches a mount whose
 * mount point is replaced on the host, or fails a look-up on NFS. So nothing is concealed by a
 * mount on a read-only tree: the directories that lead to it are rebuilt in a tmpfs, entry by
 * entry.
 */
#pragma once

#include "base/layout.h"
#include "plan/plan.h"

/* Holds the files that are bound over others. */
#define PARTS_DIR INSIDE_DIR "/.parts"

/*
 * Fills the zeroed @built with steps that give the same view as @plan. A directory that cannot be
 * listed, or has too many entries, stays as @plan has it.
 */
void additive_build(struct plan *built, const struct plan *plan);

/* The step of @plan that holds the mount point of its @step, or NULL for the root. */
const struct plan_mount *step_holder(const struct plan *plan, const struct plan_mount *step);
/* Would the jail read something of the host's that it should not, if @step's mount were lost? */
bool step_conceals(const struct plan *plan, const struct plan_mount *step);
