/* The system calls that are left to the fence's processes. */
#pragma once

#include "base/err.h"

/* Each list holds those before it. */
enum allow_list {
	ALLOW_MAKER, /* makes Unix sockets, and aims none */
	ALLOW_RELAY, /* connects over IP */
	ALLOW_FENCE, /* connects any socket, and takes descriptors and arguments from tasks */
	ALLOW_GUARD, /* changes the attributes and lengths of files */
};

/* Confines the calling process, which has one thread, for good. */
int allow_list_load(enum allow_list list, struct err *err);
