/*
 * The fence's second door: what the preloaded library in a jail and the fence agree on.
 *
 * The library cannot connect, and a descriptor that it inherited may have been closed. So for each
 * call it listens on a new socket in DOOR_DIR, and writes that socket's name to the FIFO DOOR_BELL.
 * The fence connects, receives one request, and sends one reply.
 */
#pragma once

#include <stdint.h>
#include <sys/socket.h>

#include "base/layout.h"

#define DOOR_LIBRARY INSIDE_LIBEXEC "/sjail-door.so"
#define DOOR_DIR "/run/fence"	   /* a tmpfs of the jail's own */
#define DOOR_VARIABLE "SJAIL_DOOR" /* replaces DOOR_DIR where a backend cannot mount one there */
#define DOOR_BELL "bell"
#define DOOR_NAME_BYTES 12 /* lower-case hexadecimal digits, with no NUL */
#define DOOR_VERSION 1

/* As the sixth argument, it spares a call that anybody may make its trip to the fence. */
#define DOOR_UNWATCHED 0x646f6f72

/* A request that is no system call: the addresses of a name. */
#define DOOR_RESOLVE (-1)

/*
 * For connect(2) and listen(2), the socket comes with it. A Unix address with a path also brings
 * that path, opened with O_PATH, so that the kernel has resolved it in the jail. A caller that
 * shuts its end down has had a signal, and still waits for the reply.
 */
struct door_request {
	int32_t version;
	int32_t call; /* a system call's number, or DOOR_RESOLVE */
	int32_t args[3];
	union {
		struct sockaddr_storage address;
		char name[256];
	};
};

#define DOOR_FDS_MAX 2
#define DOOR_ADDRESSES_MAX 16
#define DOOR_MAKE_IT_YOURSELF 1

/* New sockets come with it. The fence hangs up once it has closed its own copies of them. */
struct door_reply {
	int32_t result;	 /* 0, a negative errno, or DOOR_MAKE_IT_YOURSELF */
	char note[1024]; /* for the caller's stderr */
	struct {
		int32_t family; /* 0 after the last */
		unsigned char bytes[16];
	} addresses[DOOR_ADDRESSES_MAX];
};
