/* The table behind the seccomp filter. */
#pragma once

#include <stddef.h>

#include "jail/seccomp/filter.h"

/* Calls above this one are newer than the table, and fail as they would on an older kernel. */
#define SYSCALL_LAST_KNOWN 469

enum filter_test {
	TEST_ALWAYS,
	TEST_NAMESPACE_FLAGS,  /* the first argument asks for a namespace */
	TEST_EMPTY_NAMESPACE,  /* the first asks for a mount namespace with no mounts */
	TEST_TERMINAL_INPUT,   /* the second is an ioctl that fakes or redirects terminal I/O */
	TEST_FILE_FLAGS,       /* the second is an ioctl that sets a file's flags */
	TEST_OPEN_TRUNCATES,   /* the second has O_TRUNC without asking to write */
	TEST_OPENAT_TRUNCATES, /* likewise the third */
	TEST_UNIX_DATAGRAM,    /* a Unix datagram socket */
	TEST_FAMILY,	       /* the first is an unusual socket family */
	TEST_NOT_LOCAL,	       /* the first is any family but Unix and netlink */
	TEST_SOCKETCALL,       /* the first is the socketcall(2) code for making a socket */
	TEST_PERSONA,	       /* the first is neither the plain personality nor a query */
	TEST_KERNEL_FAULTS,    /* the first lacks UFFD_USER_MODE_ONLY */
	TEST_OTHER_PROCESS,    /* the first is not 0, which means the caller */
	TEST_OTHER_PRIORITY,   /* the first two are not PRIO_PROCESS and 0 */
	TEST_OTHER_IOPRIO,     /* the first two are not IOPRIO_WHO_PROCESS and 0 */
};

/* When a group of rules holds. */
enum filter_scope {
	FILTER_EVERY_PROFILE,
	FILTER_UNLESS_NESTED,
	FILTER_STRICT,
	FILTER_NO_NETWORK,
	FILTER_SHARED_HOST,
	FILTER_NO_BLIND_TRUNCATION,
	FILTER_NO_UNIX_DATAGRAMS,
};

struct filter_group {
	enum filter_scope scope;
	enum filter_test test;
	int errnum;
	const char *why;
	const char *const *names;
};

/* Where two groups name one call, the first that holds and has a verdict wins. */
extern const struct filter_group filter_groups[];
extern const size_t filter_group_count;

bool filter_group_holds(const struct filter_group *group, const struct filter_spec *spec);
/* The number of the call @name on the libseccomp architecture @arch, or -1 if it has none. */
int filter_syscall_number(uint32_t arch, const char *name);
