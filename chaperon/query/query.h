/* The clients that ask about jobs and the cluster, or act on jobs that exist. */
#pragma once

#include "chaperon/call/request.h"

request_handler handle_sacct, handle_sacctmgr, handle_scancel, handle_scontrol, handle_sdiag,
	handle_seff, handle_sinfo, handle_sprio, handle_squeue, handle_sshare, handle_sstat;
