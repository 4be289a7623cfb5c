/* Where sjail's parts are, on the host and inside a jail, and how its helpers are started. */
#pragma once

#define SJAIL_PATH BINDIR "/sjail"
#define PROXY_PATH BINDIR "/sjail-proxy"
#define CHAPERON_PATH PKGLIBEXECDIR "/sjail-chaperon"
#define ENTER_PATH PKGLIBEXECDIR "/sjail-enter"
#define SHIM_PATH PKGLIBEXECDIR "/sjail-shim"
#define SITE_POLICY_PATH SYSCONFDIR "/sjail/policy.json"

/* Inside a jail. $SJAIL_RUNTIME replaces INSIDE_DIR where a backend cannot mount one there. */
#define INSIDE_DIR "/run/sjail"
#define INSIDE_BIN INSIDE_DIR "/bin"	       /* first on PATH: sjail, the shims, small tools */
#define INSIDE_LIBEXEC INSIDE_DIR "/libexec"   /* PKGLIBEXECDIR, read-only */
#define INSIDE_CHAPERON INSIDE_DIR "/chaperon" /* the chaperon's socket */
#define INSIDE_PROXY_PORT 18080		       /* on 127.0.0.1, in every jail */

/* Slurm's clients. Each that the host has becomes a link to the shim. */
#define SLURM_CLIENTS                                                                        \
	"sacct", "sacctmgr", "salloc", "sattach", "sbatch", "sbcast", "scancel", "scontrol", \
		"scrontab", "scrun", "sdiag", "seff", "sinfo", "sprio", "squeue", "sreport", \
		"srun", "sshare", "sstat", "strigger", "sview", "swait"

/* Set for the chaperon of a jail that was started with --quiet. */
#define HELPER_QUIET_VARIABLE "SJAIL_QUIET"
/* The SLURM_JOB_ID that sjail was started with. It proves nothing, and only chooses a message. */
#define HELPER_CALLERS_JOB_VARIABLE "SJAIL_CALLERS_JOB"

/* The descriptors that the chaperon and the proxy start with, as `PROGRAM --serve`. */
enum helper_fd {
	/*
	 * A listening socket. Behind the fence the proxy gets a Unix stream socket instead, on
	 * which each wire frame carries one accepted connection.
	 */
	HELPER_FD_LISTEN = 3,
	HELPER_FD_POLICY,   /* the frozen policy, for policy_from_fd() */
	HELPER_FD_LIFELINE, /* a pipe that reaches end of file when the jail is gone */
	HELPER_FD_STATE,    /* proxy only: what proxy_prepare() returned, if anything */
	HELPER_FD_COUNT,
};
