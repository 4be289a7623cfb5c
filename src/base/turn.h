/* Taking turns at a file that many hosts append to, since NFS has no atomic append between hosts.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * Waits a second or two for the turn called @path. For a day, a turn is not taken from its holder,
 * who may be stalled and not dead. So after false, the caller must write to a file of its own.
 */
bool turn_take(const char *path);
void turn_give_back(const char *path);
/*
 * Takes the turn at the file @path, appends @line on a line of its own, and gives the turn back.
 * Readers must skip empty and damaged lines. After -1, the caller must write to a file of its own.
 */
int turn_append(const char *path, const char *line);
/* The size of @fd at its server, which a mount with `nocto` would not ask. -1 on failure. */
off_t turn_file_size(int fd);
