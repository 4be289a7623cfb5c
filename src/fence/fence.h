/*
 * The fence: confinement of a jail that shares the host's network. Its processes cannot connect
 * by themselves; a process outside checks each address and makes the call on their socket.
 */
#pragma once

#include "fence/door.h"
#include "policy/policy.h"

/* The jail's /etc/resolv.conf. The fence answers there, for nodes and network.direct only. */
#define FENCE_RESOLV_CONF "nameserver 127.0.0.1\noptions use-vc attempts:1\n"

struct seccomp_notif;

/* For a jail without namespaces, which sees the host's files. Any function may be NULL. */
struct fence_hooks {
	void *context;
	/*
	 * Runs first in the fence, with the caller's descriptors and session, and all signals
	 * blocked. Yama lets the fence serve only a jail that descends from it.
	 */
	int (*start)(void *context, struct err *err);
	/* These run on many threads at once. @socket_file is the O_PATH descriptor of a socket. */
	bool (*may_connect)(void *context, int socket_file);
	/* Makes one of fence_enter_with()'s calls. Returns its result, or a negative errno. */
	long (*handle)(void *context, int listener, const struct seccomp_notif *call);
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

/* Returns 0 if this kernel can run the fence; otherwise @err names what is missing. */
int fence_available(struct err *err);
/* Should the step with these variables of Slurm's run behind the fence on this host? */
bool fence_suits_job(const struct policy *policy, char *const *slurm_env);
/* Adds the second door's @library, DOOR_LIBRARY or where that is, to LD_PRELOAD in @env. */
void fence_preload(struct strv *env, const char *library);

/*
 * Starts the fence as a child of the caller, outside the jail. Returns its pid, and in
 * *@control the descriptor for fence_enter(). It ends with the caller, or by SIGKILL.
 */
pid_t fence_start(const struct fence_spec *spec, int *control, struct err *err);

/*
 * Puts the calling process, and all that it will start, behind the fence, and closes @control.
 * Call it inside the jail, after no_new_privs and before the payload. Many processes may each
 * call it with a copy of @control.
 */
int fence_enter(int control, struct err *err);
/* The same, and sends more native system calls to the hooks. */
int fence_enter_with(int control, const int *extra_calls, size_t count, struct err *err);

/*
 * Serves network.direct to a jail that has a network namespace of its own, and so needs no fence.
 * @inside is that namespace, or any socket made in it. Returns the pid of a child that ends with
 * the caller, or by SIGKILL. Works on every kernel.
 */
pid_t fence_relay_start(const struct fence_spec *spec, int inside, struct err *err);
