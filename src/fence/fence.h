/*
 * The fence: confinement of a jail that shares the host's network. Its processes cannot connect
 * by themselves; a process outside checks each address and makes the call on their socket.
 */
#pragma once

#include <string.h>

#include "fence/door.h"
#include "policy/policy.h"

/* The jail's /etc/resolv.conf. The fence answers there, for nodes and network.direct only. */
#define FENCE_RESOLV_CONF "nameserver 127.0.0.1\noptions use-vc attempts:1\n"

struct guard;

/* For a jail that descends from the fence, which Yama asks of one without a user namespace. */
struct fence_hooks {
	void *context;
	/* Runs first in the fence, with the caller's descriptors and session, and signals blocked.
	 */
	int (*start)(void *context, struct err *err);
	const struct guard *guard; /* for a jail that sees the host's files; or NULL */
};

struct fence_spec {
	const struct policy *policy;
	char *const *helper_env; /* for the chaperon; in a job, also where its PMIx server is */
	bool in_job;
	/*
	 * The jail has a network namespace of its own, or is to behave as if it had: beside the
	 * proxy and network.direct, only ports that the jail itself listens on are in reach.
	 */
	bool private;
	int proxy; /* where the proxy's connections go (see HELPER_FD_LISTEN), or -1 */
	const struct fence_hooks *hooks; /* or NULL */
};

/* Each returns 0, or names what is missing. Can the fence run, be it with the library alone? */
int fence_available(struct err *err);
/* Can it also serve programs that go round the library, in such a jail? */
int fence_notifies(bool own_user_namespace, struct err *err);
/* If not, it refuses to connect to any abstract socket. */
int fence_sees_abstract_sockets(struct err *err);
/* Should the step with these variables of Slurm's run behind the fence on this host? */
bool fence_suits_job(const struct policy *policy, char *const *slurm_env);

/*
 * Adds the second door's @library, DOOR_LIBRARY or where that is, to LD_PRELOAD in @env. It comes
 * last, so that the user's own libraries still see each call before they pass it on.
 */
static inline void fence_preload(struct strv *env, const char *library)
{
	const char *before = env_get(env->v, "LD_PRELOAD") ?: "";

	if (!strstr(before, library))
		env_setf(env, "LD_PRELOAD", "%s%s%s", before, *before ? ":" : "", library);
}

/*
 * Starts the fence as a child of the caller, outside the jail. Returns its pid, and in
 * *@control the descriptor for fence_enter(). It ends with the caller, or by SIGKILL.
 */
pid_t fence_start(const struct fence_spec *spec, int *control, struct err *err);

/*
 * Puts the calling process, and all that it will start, behind the fence, and closes @control.
 * Call it inside the jail, after no_new_privs and before the payload. Many processes may each
 * call it with a copy of @control. @door_dir is where DOOR_DIR is, and @guarded says whether the
 * fence has a guard.
 */
int fence_enter(int control, const char *door_dir, bool guarded, struct err *err);

/*
 * Serves network.direct to a jail that has a network namespace of its own, and so needs no fence.
 * @inside is that namespace, or any socket made in it. Returns the pid of a child that ends with
 * the caller, or by SIGKILL. Works on every kernel.
 */
pid_t fence_relay_start(const struct fence_spec *spec, int inside, struct err *err);
