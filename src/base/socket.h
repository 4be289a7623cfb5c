/* Unix stream sockets by path. These return a descriptor, or -1 with errno set. */
#pragma once

int unix_connect(const char *path);
int unix_listen(const char *path);
