/* A jail that is being built or runs: what its backend fills in, and its supervisor holds. */
#pragma once

#include "jail/backend/stage.h"
#include "jail/init/launch.h"
#include "jail/seccomp/filter.h"

struct jail_spec {
	const struct policy *policy;
	struct plan *plan; /* prepared; the proxy's set-up adds to it */
	/* The whole environment of the chaperon, from helper_env_make(). */
	char *const *helper_env;
	/* The environment that the proxy takes credentials and a site's proxy from. */
	char *const *outside_env;
	char *const *publish; /* the values of --publish, or NULL */
	bool in_job;
	const char *step_dir; /* a step's own directory on this node; its channel listens there */
	/* May be NULL. A login jail with a root of its own calls it before it is taken down. */
	void (*last_look)(const struct policy *policy, int root);
};

#define JAIL_NAMESPACES_MAX 6

enum jail_network {
	NETWORK_OWN, /* a namespace with only loopback */
	NETWORK_FENCED,
	NETWORK_HOST,
};

struct jail {
	const struct jail_spec *spec;
	const struct backend *backend;
	enum backend_name backend_name;
	enum jail_network network;
	struct filter_spec filter;
	struct launch launch;	  /* what all its tasks have in common */
	struct helpers *helpers;  /* the supervisor's */
	struct lost_mounts *lost; /* likewise */
	struct plan built; /* the plan's steps, for a backend with a root of its own: additive.h */
	/* Until the supervisor takes them for its helpers: where their clients arrive, or -1. */
	int chaperon_listener, proxy_listener;
	int channel_listener; /* the jail's side of the channel, or -1 */
	int control;	      /* to init */
	int root;	      /* init's, for a backend that mounts; or -1 */
	pid_t pid;	      /* the child that the backend started, or 0 */
	int fence;	      /* for fence_enter(), or -1 */
	pid_t fence_pid;
	pid_t follower_pid; /* the supervisor's grant follower, or 0 */
	int follower;	    /* to it */
	/* For the backends but the native one. */
	struct stage stage;
	int reaper; /* the reaper ends the jail when this closes; or -1 */
	int log;    /* the output of bwrap or firejail, or -1 */
	/* The user namespace first, the network's last. None unless the backend is joinable. */
	int namespaces[JAIL_NAMESPACES_MAX];
	size_t namespace_count;
};

/* The limits that hold for this jail, login or job; -1 is none. */
int64_t jail_memory_mb(const struct jail_spec *spec);
int64_t jail_processes(const struct jail_spec *spec);
/* Does network.direct have to be brought into the jail's own network namespace? */
bool jail_needs_relay(const struct jail *jail);

/* For backends: has the jail's sockets listen in @dir, under their names in INSIDE_DIR. */
int jail_listen(const struct jail *jail, int dir, struct err *err);

struct fence_hooks;
/* For backends: starts the fence, unless it runs already or the jail needs none. */
int jail_start_fence(struct jail *jail, const struct fence_hooks *hooks, struct err *err);
