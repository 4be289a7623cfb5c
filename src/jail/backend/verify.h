/*
 * Checking another program's work. The supervisor describes what must hold, and sjail-init tests it
 * from inside before it becomes init: firejail, for one, may warn and then confine nothing.
 */
#pragma once

#include "jail/backend/jail_state.h"
#include "jail/init/checks.h"

/* @path must be the file with this identity, and read-only unless @writable. */
void verify_shown(struct buf *checks, const char *path, dev_t device, ino_t inode, bool writable);
/* @path must not lead to what it does on the host now. */
void verify_hidden(struct buf *checks, const char *path);
/* Not a check: gives the directory @path its @mode. */
void verify_set_mode(struct buf *checks, const char *path, mode_t mode);

/* Sends @checks, with those of the namespaces and of what no jail may see. */
int verify_send(struct jail *jail, struct buf *checks, struct err *err);
