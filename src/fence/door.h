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

/*
 * For connect(2) and listen(2), the socket comes with it. A Unix address with a path also brings
 * that path, opened with O_PATH, so that the kernel has resolved it in the jail.
 */
struct door_request {
	int32_t version;
	int32_t call; /* the system call's number */
	int32_t args[3];
	struct sockaddr_storage address;
};

#define DOOR_FDS_MAX 2
#define DOOR_MAKE_IT_YOURSELF 1

/* New sockets come with it. */
struct door_reply {
	int32_t result;	 /* 0, a negative errno, or DOOR_MAKE_IT_YOURSELF */
	char note[2048]; /* for the caller's stderr; it ends where the message does */
};
