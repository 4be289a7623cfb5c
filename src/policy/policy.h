/*
 * The policy: what one jail may do. It is built once from the config layers, widened by what
 * sjail finds on its own (software, repositories), sealed, and never changed again. Helpers and
 * jobs get it frozen as JSON.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/err.h"
#include "base/json.h"
#include "base/strv.h"
#include "policy/backends.h"

#define POLICY_VERSION 2 /* 2 added members; a policy of version 1 has their defaults */

/* Where a rule came from, weakest first. */
enum layer {
	LAYER_DEFAULT,
	LAYER_AUTO, /* found by sjail: PATH trees, a worktree's git directory */
	LAYER_PROFILE,
	LAYER_SITE,
	LAYER_USER,
	LAYER_GRANT, /* see granted.h */
	LAYER_FLAG,
	LAYER_PROJECT,
	LAYER_ENFORCE,
};

/* One entry of a list. For a path, @value is absolute and clean, as the user spelled it. */
struct rule {
	char *value;
	char *real; /* paths only: canonical when the rule was added; NULL if it was absent */
	enum layer layer;
	char *origin; /* the file, flag or reason, for explanations */
};

struct rules {
	struct rule *v;
	size_t n;
};

#define rules_each(rule_, list) \
	for (const struct rule *rule_ = (list)->v; rule_ && rule_ < (list)->v + (list)->n; rule_++)

/* The first value of each is the default. */
enum home_mode {
	HOME_PRIVATE,
	HOME_TMPFS,
	HOME_READ
};
enum tools_mode {
	TOOLS_DEFAULT,
	TOOLS_MINIMAL,
	TOOLS_FULL
};
enum env_mode {
	ENV_FILTER,
	ENV_CLEAR
};
enum net_mode {
	NET_PROXY,
	NET_NONE,
	NET_CLUSTER,
	NET_HOST
};
enum scope {
	SCOPE_PROJECT,
	SCOPE_JAIL,
	SCOPE_USER
};
enum entry_mode {
	ENTRY_AUTO,
	ENTRY_SPANK,
	ENTRY_LAUNCHER
};
enum epilog_text {
	EPILOG_TEXT_AUTO,
	EPILOG_TEXT_EXPECTED,
	EPILOG_TEXT_NONE
};
enum seccomp_profile {
	SECCOMP_DEFAULT,
	SECCOMP_STRICT,
	SECCOMP_NESTED
};
enum checkpoint_mode {
	CHECKPOINT_AGENTS,
	CHECKPOINT_ALWAYS,
	CHECKPOINT_NEVER
};
#define BACKEND_ENUMERATOR(ID, name) BACKEND_##ID,
enum backend_name {
	BACKEND_AUTO,
	BACKEND_ROWS(BACKEND_ENUMERATOR)
};

/* slurm.limits. An empty list allows anything; -1 is no limit. */
struct slurm_limits {
	struct rules partitions, accounts, qos;
	int64_t nodes, cpus, gpus, memory_mb, time_minutes, array_size; /* per job */
	int64_t queued_jobs, cpu_hours_per_day, gpu_hours_per_day;	/* per project */
	struct {
		int64_t queued_jobs, cpu_hours_per_day, gpu_hours_per_day;
	} per_user;
	int64_t requests_per_minute;
};

struct policy {
	/* Who and where. These come from the kernel and the user database, not from config. */
	uid_t uid;
	gid_t gid;
	char *user, *shell;
	char *home, *real_home;	      /* as spelled, and canonical */
	char *project, *real_project; /* likewise */
	char *account_home;	      /* the user database's; $HOME, and so @home, may differ */
	char *jail_id;		      /* 12 hex digits, new at each start; its jobs keep it */
	char *submit_host;	      /* where the first jail started */
	char *user_config;	      /* the user's config file, whether or not it exists */
	char *state_dir;	      /* canonical; never visible inside */
	char *project_state;	      /* state_dir/projects/ID: home/, jobs/, audit/ and more */
	const char *state_stamp;      /* a ticket's, if any: see state_stamp(). Never frozen */

	struct {
		struct rules ro, rw, hide;
		struct rules protect, unprotect; /* read-only within a writable tree; lifted ones */
		struct rules stand_ins;	   /* protected ones that get a copy: plan/stand_ins.h */
		struct rules project_code; /* not protected, since git tracks them; reported */
		struct rules devices;
		struct rules device_ceiling; /* see policy_allows_device() */
		bool has_device_ceiling;
		struct rules copy; /* files of the real home that come in as copies */
		enum home_mode home;
		bool host_tmp, ssh_agent;
	} fs;
	enum tools_mode tools;
	bool containers; /* see plan/containers.h */
	struct rules modules;
	struct {
		enum env_mode mode;
		struct rules pass, drop; /* names, or globs of names */
		struct rules set;	 /* NAME=value; the last of a name wins */
		struct rules path;	 /* directories put on PATH, and mapped read-only */
	} env;
	struct {
		enum net_mode mode;
		struct rules allow, deny, direct; /* see policy/hostrule.h */
		struct rules allow_ceiling;	  /* enforce.network.allow; binds grants too */
		bool has_allow_ceiling;
		char *ca_file;
		char *upstream; /* a site's proxy, as a URL */
		/* Consent to the node's own network for jobs, where the kernel has no fence. */
		bool unfenced_jobs;
	} net;
	/* An array as policy/credential.h describes. It names sources, and holds no secret. */
	struct json_object *credentials;
	struct {
		bool enabled; /* false with no Slurm on this host, or in this build */
		enum scope scope;
		enum entry_mode entry;
		enum epilog_text epilog_text;
		char *bindir;	       /* the real clients; canonical, and safe to run outside */
		struct strv env;       /* SLURM_CONF and kin, checked, for the real clients */
		struct rules options;  /* a site's SPANK options: "name", "name=" or "name[=]" */
		struct rules mail;     /* addresses beside the user's own */
		struct rules clusters; /* beside the local one */
		struct rules scratch;  /* variables that name a site's per-job directory */
		struct rules pass_env; /* names, or globs, of what joins @env */
		struct slurm_limits limits;
		struct rules ungranted; /* KEY=VALUE of each granted limit, as it was before */
	} slurm;
	struct {
		enum seccomp_profile profile;
		struct rules deny;
	} seccomp;
	struct rules block; /* commands.block */
	struct {
		int64_t processes, memory_mb; /* -1 is no limit */
		struct {
			int64_t processes, memory_mb;
		} login; /* further limits on a jail that is not a job's */
	} limits;
	enum backend_name backend;
	struct rules backends;	  /* enforce.backends: see policy_allows_backend() */
	struct rules accept_gaps; /* what the user or the site lets a backend leave unenforced */
	char *notify;		  /* the command that tells the user of a request, or NULL */
	struct {
		bool syslog;
		int64_t keep_days;
	} audit;
	struct {
		enum checkpoint_mode mode;
		int64_t seconds, files, file_mb, total_mb, keep, keep_days; /* -1 is no limit */
	} checkpoint;
	struct {
		char *name;		     /* NULL without a profile */
		struct json_object *section; /* the profile's "agent" object, or NULL */
		bool skip_permissions;
	} agent;
	/* Who set each scalar: see policy_source(). */
	struct rules sources;
	/* What only an `enforce` section holds. Empty in the policy of a jail. */
	struct {
		struct rules project_roots, deny_rw, barred_users, barred_groups;
		struct rules users, groups, accounts, partitions, qos; /* enforce.jobs */
	} site;
	/* Between policy_load() and policy_seal(): the `enforce` section, and the files read. */
	struct policy *enforced;
	struct strv files_read;
};

/* What the command line asks for. */
struct policy_request {
	const char *project;	   /* NULL: the current directory */
	const char *command;	   /* chooses a profile by its name; may be NULL */
	const char *profile;	   /* --profile */
	const char *config;	   /* --config */
	bool no_config;		   /* --no-config */
	struct json_object *flags; /* the other flags, in the shape of a config file; may be NULL */
	char *const *env;	   /* the caller's environment */
	const char *site_file;	   /* NULL, but in tests: replaces SITE_POLICY_PATH */
};

/* Reads every layer into the zeroed @policy. Creates nothing on disk. */
int policy_load(struct policy *policy, const struct policy_request *request, struct err *err);
/*
 * Adds a LAYER_AUTO path to @list, one of @policy's, between policy_load() and policy_seal().
 * The caller has resolved @real, and vouches that no link planted by a jail led there.
 */
void policy_add_found(struct rules *list, const char *path, const char *real, const char *origin);
/* Adds a filesystem.hide rule for the canonical path @real. */
void policy_hide(struct policy *policy, const char *real, enum layer layer, const char *origin);
/* Applies the site's `enforce` section, and checks that no rule lets the jail widen a later one. */
int policy_seal(struct policy *policy, struct err *err);
void policy_free(struct policy *policy);

/* The frozen form, with its version. The caller owns it. */
struct json_object *policy_freeze(const struct policy *policy);
int policy_thaw(struct policy *policy, struct json_object *frozen, struct err *err);
/* The frozen form in a sealed in-memory file, and back. Reading leaves the offset alone. */
int policy_to_fd(const struct policy *policy, struct err *err);
int policy_from_fd(struct policy *policy, int fd, struct err *err);
/* Narrows a thawed policy by this node's `enforce` section, and refuses what cannot be narrowed. */
int policy_narrow(struct policy *policy, struct err *err);
/* Applies enforce.env.drop and enforce.env.set to the environment that a job was queued with. */
void policy_narrow_env(const struct policy *policy, struct strv *env);

/*
 * Is the absolute, clean @path in a tree that the jail can write on the host: the project, an rw
 * rule, the private home's backing directory? Either spelling counts; links are not resolved.
 */
bool policy_jail_writes(const struct policy *policy, const char *path);
/*
 * Resolves @path, and returns its canonical form. Fails if the way there enters a tree that the
 * jail can write. For anything that is read or run outside.
 */
char *policy_trusted_path(const struct policy *policy, const char *path, struct err *err);

/* Makes project_state/@name (mode 0700) if it is missing, and returns its path. */
char *policy_state_subdir(const struct policy *policy, const char *name, struct err *err);

/* The layer and origin that set the scalar @key ("network.mode"); NULL if it has its default. */
const struct rule *policy_source(const struct policy *policy, const char *key);
/* "default", "site", "flag" and so on. */
const char *policy_layer_name(enum layer layer);
/* The value of the scalar @name as config spells it, without quotes. The caller frees it. */
char *policy_value_text(const struct policy *policy, const char *name);
/* May BACKEND_AUTO choose @backend? */
bool policy_allows_backend(const struct policy *policy, enum backend_name backend);
/*
 * Could a jail of this user, this one or an earlier one of any project, have written the canonical
 * @path? Costs a look-up in the state directory for each component.
 */
bool policy_jail_wrote(const struct policy *policy, const char *path);
/* False if the site's ceiling leaves out the device at the canonical @path. */
bool policy_allows_device(const struct policy *policy, const char *path);

struct job_identity {
	const char *user;
	const char *account, *partition, *qos; /* NULL if the job has none */
};
