/* The plan: a policy as plain data for one host, which a backend applies and --dry-run prints. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "policy/policy.h"
#include "policy/proxy_kit.h"

enum mount_kind {
	MOUNT_BIND,    /* @source, a directory, file, socket or device, with its submounts */
	MOUNT_TMPFS,   /* an empty tmpfs with @mode; if read-only, it becomes so after all steps */
	MOUNT_DIR,     /* a directory with @mode */
	MOUNT_SYMLINK, /* a link whose text is @source */
	MOUNT_FILE,    /* a file with @data and @mode; bound over @dest if that exists already */
	MOUNT_HIDE,    /* something empty and read-only, over what is at @dest */
	MOUNT_PROC,    /* a fresh /proc, with its dangerous entries masked */
	MOUNT_DEV,     /* a fresh /dev: null, zero, full, random, urandom, tty, pts and the links */
};

enum mount_flag {
	MOUNT_WRITABLE = 1 << 0,
	MOUNT_DEVICES = 1 << 1,	 /* device nodes work */
	MOUNT_OPTIONAL = 1 << 2, /* pass over it if the source, or what it would hide, is gone */
	/* These three are for explanations; a backend can ignore them. */
	MOUNT_HIDES = 1 << 3,	 /* it hides something of the host */
	MOUNT_PROTECTS = 1 << 4, /* it keeps part of a writable tree read-only */
	MOUNT_PINS = 1 << 6,	 /* it only keeps a directory from being renamed */
	/* A tmpfs in the place of a host's directory, with a step for each entry that stays. */
	MOUNT_REBUILT = 1 << 5,
	MOUNT_ENTRY = 1 << 7,	   /* a backend's bind of an entry, whichever file has that name */
	MOUNT_AUTOMOUNTS = 1 << 8, /* a tmpfs in the place of an automount's trigger */
	MOUNT_INCOMPLETE = 1 << 9, /* with it, if it lacks some; @why then says how to map them */
	/* A private copy may be shown instead; or it is the directory of those: stand_ins.h */
	MOUNT_STAND_IN = 1 << 12,
};

/*
 * One step. @dest is absolute, and holds no link once the steps before it are done: the backend
 * follows none. It makes missing mount points and their parents, but only in the jail's own tmpfs
 * mounts and in the private home.
 */
struct plan_mount {
	enum mount_kind kind;
	unsigned int flags;
	char *dest;
	/* For a bind, canonical. The backend follows no link in it, and checks what it finds. */
	char *source;
	dev_t device;
	ino_t inode;
	mode_t mode; /* for a bind, the source's st_mode */
	struct buf data;
	char *why; /* for explanations */
	enum layer layer;
};

enum plan_network {
	PLAN_NET_PRIVATE, /* a network namespace; the fence where the host allows none */
	PLAN_NET_FENCED,  /* the host's interfaces, behind the fence */
	PLAN_NET_HOST,
};

struct plan {
	struct plan_mount *mounts; /* in order, on an empty root that ends up read-only */
	size_t mount_count;
	char *home_source; /* the private home's backing directory, or NULL */
	enum plan_network network;
	bool proxy;    /* serve the proxy at INSIDE_PROXY_PORT */
	bool chaperon; /* serve the chaperon at INSIDE_CHAPERON */
	char *cwd;
	struct strv env;       /* the payload's; in a job, only the variables that sjail sets */
	struct strv late_env;  /* the names of those whose values come from the backend or the
				  terminal */
	struct proxy_kit *kit; /* the proxy's state and the login files; NULL without a proxy */
};

/* What a job step adds. Every path is canonical, and was checked by the caller. */
struct plan_job {
	const char *tmp_dir, *shm_dir;	  /* back /tmp and /dev/shm */
	struct strv writable;		  /* PMIx's directories and the site's scratch, in place */
	char *const *slurm_env;		  /* as Slurm gave it to the task; may be NULL */
	char *const *proxy_env;		  /* where the proxy looks for credentials */
	bool unfenced;			  /* it will have the host's own network, and so no proxy */
	bool isolated;			  /* it will have a network namespace of its own */
	struct strv pmix_sessions;	  /* directories that the step gets an empty one for */
	const char *apinfo, *real_apinfo; /* Cray PMI's file, as named and canonical; or NULL */
	const char *script_path, *script; /* a batch job's, or NULL */
};

/*
 * Adds what sjail finds on its own to a policy that is not yet sealed: the software that @env
 * points to, a repository's backing store, and the files to protect.
 */
int plan_discover(struct policy *policy, char *const *env, struct err *err);
/* Makes what the plan needs in the state directory: the private home, with its copies. */
int plan_prepare(struct plan *plan, const struct policy *policy, struct err *err);
/* Appends a step. The pointer is valid until the next call. */
struct plan_mount *plan_add(struct plan *plan, enum mount_kind kind, const char *dest,
			    const char *why);
void plan_free(struct plan *plan);
#define auto_plan __attribute__((cleanup(plan_free)))

/* The innermost step at or above the canonical @path, directories and links aside; or NULL. */
const struct plan_mount *plan_mount_at(const struct plan *plan, const char *path);
/* Does @mount, which may be NULL, show the host's own files at their own path? */
bool plan_shows_host(const struct plan_mount *mount);
/* Can the jail write at the canonical @path, be it to the host or to storage of its own? */
bool plan_can_write(const struct plan *plan, const char *path);
/* Is @mount, which may be NULL, the bind of the private home? */
bool plan_is_private_home(const struct plan *plan, const struct plan_mount *mount);
/* Is the canonical @path among those that no rule can show? */
bool plan_never_shows(const struct policy *policy, const char *path);
void plan_mount_free(struct plan_mount *mount);
