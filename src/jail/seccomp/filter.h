/* The seccomp filter: which system calls a jail refuses. */
#pragma once

#include "base/buf.h"
#include "policy/policy.h"

struct filter_spec {
	enum seccomp_profile profile;
	const struct rules *deny; /* names of more system calls; may be NULL */
	bool no_network;	  /* refuse IP sockets */
	/* No namespace stands between the jail and the user's other processes and IPC objects. */
	bool shared_host;
	/* For what old versions of Landlock do not govern. */
	bool no_blind_truncation, no_unix_datagrams;
};

/* Appends the BPF program to the empty @program. Fails on an unknown name. */
int filter_build(struct buf *program, const struct filter_spec *spec, struct err *err);
/* Puts the calling thread under @program. It needs no_new_privs. */
int filter_load(const struct buf *program, struct err *err);

struct filter_row {
	const char *name;
	const char *when;  /* the arguments that are refused; NULL for all */
	const char *error; /* the errno's name */
	const char *why;
};

/*
 * Lists what @profile and @deny (which may be NULL) refuse on this machine, and returns the count.
 * The caller frees *@rows; its strings are constants, or belong to @deny.
 */
size_t filter_list(enum seccomp_profile profile, const struct rules *deny,
		   struct filter_row **rows);
