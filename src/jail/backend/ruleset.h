/* Landlock rulesets, on every version of its ABI. */
#pragma once

#include "jail/backend/inplace.h"

/* The first ABI with each feature. */
#define LANDLOCK_ABI_REFER 2
#define LANDLOCK_ABI_TRUNCATE 3
#define LANDLOCK_ABI_IOCTL 5
#define LANDLOCK_ABI_SCOPES 6
#define LANDLOCK_ABI_SOCKET_FILES 9

struct ruleset {
	int fd;
	int abi;
	uint64_t handled;
};

/* This kernel's ABI, or -1 with errno set. */
int ruleset_abi(void);
/* Makes a ruleset that allows what @view grants, without its holes, and nothing else. */
int ruleset_build(struct ruleset *ruleset, int abi, const struct inplace *view, struct err *err);
/* Also allows the open file @fd, as the enum mount_flag @flags say. Returns -1 with errno set. */
int ruleset_allow(const struct ruleset *ruleset, int fd, unsigned int flags);
/* Allows regular files beneath @fd, but no link, socket or directory to be made or moved. */
int ruleset_allow_plain_files(const struct ruleset *ruleset, int fd);
/* Confines the calling thread, which needs no_new_privs. Returns -1 with errno set. */
int ruleset_enforce(const struct ruleset *ruleset);
