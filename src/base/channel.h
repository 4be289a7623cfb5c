/* The channel to a jail's supervisor: where it listens, and how to ask. See docs/dev/channel.md. */
#pragma once

#include "base/json.h"
#include "base/layout.h"

/* The type of both frames. A request holds a list of words; an answer, one JSON text. */
#define CHANNEL_VERSION 1
#define CHANNEL_SOCKET "channel"
#define INSIDE_CHANNEL INSIDE_DIR "/" CHANNEL_SOCKET

/* No rule can show a jail /dev/shm, or anything in it whose name starts with "sjail-". */
#define CHANNEL_PARENT "/dev/shm"
#define CHANNEL_PREFIX "sjail-channel-"

/* Appends the user's sockets on this host. Nobody listens at one that a killed jail left. */
void channel_find(struct strv *paths);
/* Appends each file called @name in the directory of one of the user's steps on this host. */
void channel_find_in_steps(const char *name, struct strv *paths);
/* Connects to @path and sends @words, the request's name first. Never waits; -1 with errno set. */
int channel_ask(const char *path, char *const *words);
/* Returns the result, or NULL with the supervisor's refusal or another fault. */
struct json_object *channel_await(int socket, int timeout_ms, struct err *err);
