/* What the supervisor, the jail's init and joining tasks say to each other, in wire frames. */
#pragma once

#include "base/wire.h"

enum message {
	MESSAGE_ERROR = 1,   /* a struct err, in place of any answer */
	MESSAGE_UNAVAILABLE, /* the same, where the host lacks what the backend needs */
	MESSAGE_SETUP,	     /* to sjail-init: what to verify; see backend/verify.h */
	MESSAGE_READY,	     /* from init: the proxy's listener if wanted, then any namespaces */
	MESSAGE_ADOPT,	     /* to init: one more connection, for one more task */
	MESSAGE_TERMINAL,    /* to init, and back with the master side of a terminal */
	MESSAGE_LAUNCH,	     /* to init: a struct launch */
	MESSAGE_STARTED,     /* from init: the task has been executed */
	MESSAGE_SIGNAL,	     /* to init: a signal for the task; negative for its process group */
	MESSAGE_RESUME,	     /* to init: continue the task, in the foreground (1) or not (0) */
	MESSAGE_STATUS,	     /* from init: the task's wait status, when it stops or ends */
	MESSAGE_ENTER,	     /* to a joining task: a struct launch with the namespaces */
	MESSAGE_DELEGATE,    /* to a joining task: a struct launch with a connection to init */
	MESSAGE_MOUNTS,	     /* to init, and back with its mountinfo, mount namespace and root */
	MESSAGE_NOTICE,	     /* to a task that has joined: lines for the user */
	MESSAGE_SESSION,     /* to init: as MESSAGE_ADOPT, in a new session; then any terminal */
	MESSAGE_SOCKETS,     /* to init, and back with TCP sockets of its network: IPv4, any IPv6 */
};

void message_send_error(int socket, enum message type, const struct err *err);
/* Fills @err from a frame that message_send_error() sent, and returns -1. */
int message_to_error(struct frame *frame, struct err *err);
/*
 * Receives a frame of @type. Otherwise it returns -1 with the peer's error, or with err->errnum
 * set to ECONNRESET if the peer is gone.
 */
int message_expect(int socket, enum message type, struct frame *frame, struct err *err);
