/* Unix stream sockets. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* These return a descriptor, or -1 with errno set. */
int unix_connect(const char *path);
/* Fails with EAGAIN where unix_connect() would wait. The socket stays non-blocking. */
int unix_connect_now(const char *path);
int unix_listen(const char *path);
/*
 * Closes the listener of a jail that has ended, unless a client still waits: what it sent can make
 * close(2) linger for as long as it likes, which the process's exit does not.
 */
void unix_release_listener(int *listener);

/* The pid at the other end (0 if it is out of sight), or -1 if that is another user's process. */
pid_t unix_peer_of_user(int socket);
/* Is it the user's process, and does its /proc/PID/status hold @field? */
bool unix_peer_shows(int socket, const char *field);
