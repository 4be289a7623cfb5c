/* The fence's side of door.h. */
#pragma once

#include "fence/call.h"
#include "fence/fence.h"

/* Connects to the socket that the jail has named, in its directory @dir. Never waits. */
int door_connect(int dir, const char name[DOOR_NAME_BYTES]);
/* Fills @call from the request on its channel. Returns 0, or the call's result. */
int door_receive(struct call *call);
/* Handles DOOR_RESOLVE. */
int door_resolve(const struct fence_spec *spec, struct call *call);
/* Sends the reply, and closes the descriptors that came with the request or go with the reply. */
void door_answer(struct call *call, int result);
