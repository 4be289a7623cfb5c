#include "plan/node_ssh.h"

#define PROGRAM "/sjail-node-ssh"

void draft_node_ssh(struct draft *draft)
{
	static const char why[] = "ssh to a job's node starts a step";
	auto_resolved struct resolved ours = { 0 };
	auto_resolved struct resolved real = { 0 };

	if (!draft->policy->slurm.enabled || draft_find(draft, INSIDE_BIN "/ssh") ||
	    resolve_path(PKGLIBEXECDIR PROGRAM, &ours) < 0 ||
	    resolve_path("/usr/bin/ssh", &real) < 0 || draft_hides(draft, real.real))
		return;
	draft_symlink(draft, INSIDE_BIN "/ssh", INSIDE_LIBEXEC PROGRAM, why);
	/* scp and MPI launchers name ssh by its path. */
	draft_bind(draft, real.real, &real.st, INSIDE_DIR "/ssh", why);
	draft_bind(draft, ours.real, &ours.st, real.real, why);
}
