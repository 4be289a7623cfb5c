/*
 * A system call that a jailed thread waits in, having come through either door. Each is handled on
 * a thread of its own. A result is what the kernel would return: a value, or a negative errno.
 */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/socket.h>

#include "fence/door.h"
#include "fence/entry.h"

#define CALL_WAKE_SIGNAL SIGURG

/* Results beside the kernel's. */
enum {
	CALL_ANSWERED = -5000,
	/* The kernel makes the call. Only where nothing was checked but the call's registers. */
	CALL_CONTINUE,
};

/* What a call through the second door brings, and takes back. Unused descriptors are -1. */
struct door_call {
	struct door_request request;
	struct door_reply reply;
	int sent[DOOR_FDS_MAX], made[DOOR_FDS_MAX];
};

struct call {
	struct seccomp_notif request;
	struct door_call *door; /* NULL if seccomp sent it */
	int channel;		/* the filter's descriptor, or the connection to the library */
	pthread_t thread;
	atomic_bool waiting;   /* in a connect that may take long */
	atomic_bool cancelled; /* by a signal to the caller, or its death */
	bool signal_seen;
	uint64_t connected; /* the cookie of the socket that the call has connected, or 0 */
};

/* An argument that is an int. */
int call_int(const struct call *call, int index);
/* Is the caller still waiting? If so, its pid has not been reused. */
bool call_is_live(const struct call *call);
/* A copy of the socket that is the first argument. */
int call_take_socket(const struct call *call);
/* Copies connect(2)'s address, of at most a struct sockaddr_storage. */
int call_read_address(const struct call *call, void *address, size_t len);
/* Opens the caller's /proc/PID/@name with O_PATH. */
int call_open(const struct call *call, const char *name);
/* Makes a copy of @fd, or of the two @fds, the result of socket(2) or socketpair(2). */
int call_return_socket(const struct call *call, int fd);
int call_return_pair(const struct call *call, const int *fds);

/* Only for a call that seccomp sent: a copy of the caller's descriptor @fd. */
int call_take_fd(const struct call *call, int fd);
/* Likewise: copy from and to the memory that argument @index points to. */
int call_read(const struct call *call, int index, void *data, size_t len);
int call_write(const struct call *call, int index, const void *data, size_t len);

/* connect(2), ended by a signal to the caller just as its own would be. */
int call_connect(struct call *call, int socket, const void *address, socklen_t len);
/* For the main thread, now and then: wakes @call's thread if its connect should end. */
void call_watch(struct call *call);
/* Answers a call that seccomp sent. */
void call_answer(const struct call *call, int result);

/* An int option at SOL_SOCKET. */
int socket_option(int socket, int name);
/* A number that no other socket has or will have; 0 if @socket is none. */
uint64_t socket_cookie(int socket);
