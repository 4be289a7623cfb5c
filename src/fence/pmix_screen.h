/*
 * Screens what a PMIx client sends to the server in slurmstepd. That server runs outside the jail,
 * and on request it deletes files, watches them, and writes to the system's log.
 */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/buf.h"

#define PMIX_HEADER_BYTES 16
#define PMIX_GREETING_MAX 16384
/* What a command that is not allowed becomes. The server answers "not supported". */
#define PMIX_NO_COMMAND 0xff

/* One connection. Zeroed, but for @server_encoding, is its start. */
struct pmix_screen {
	/*
	 * Shared by a server's connections, and zero at first. The server reads all of them as the
	 * latest greeting asked, so they must agree.
	 */
	atomic_int *server_encoding;
	int encoding; /* 0 until the greeting is accepted */
	unsigned char header[PMIX_HEADER_BYTES];
	size_t header_len;
	uint32_t body_len, body_seen;
	struct buf greeting;
};

/*
 * Takes the next @len bytes, and changes them in place. On failure none of them may be passed on,
 * nor any later ones; the server then has no whole message that was not checked.
 */
int pmix_screen(struct pmix_screen *screen, unsigned char *data, size_t len, struct err *err);
void pmix_screen_free(struct pmix_screen *screen);
