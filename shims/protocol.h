/*
 * The frames between a shim and the chaperon; docs/dev/protocol.md describes them. The shim sends
 * one request, then does as it is told until SHIM_EXIT.
 */
#pragma once

enum shim_frame {
	/* From the shim. */
	SHIM_REQUEST = 1, /* name, args, env, cwd, umask, ignored signals, limits; fds: stdio */
	SHIM_SIGNAL,	  /* number */
	SHIM_REPLY,	  /* errno, bytes; fds: what was opened */
	SHIM_RAN,	  /* wait status of SHIM_RUN's command */

	/* From the chaperon. The first four and the last are answered by SHIM_REPLY. */
	SHIM_READ,	/* path ("" is stdin), limit */
	SHIM_OPEN,	/* path, flags, mode */
	SHIM_ACCESS,	/* path, access(2) mode; a directory gives EISDIR */
	SHIM_RESOLVE,	/* path; gives it canonical as far as it exists, or EROFS and the like */
	SHIM_RELAY,	/* forward signals from now on; fds: optionally a pipe to copy stdin into */
	SHIM_RUN,	/* path, argv, env, cwd, whether it takes over the terminal */
	SHIM_KILL,	/* number: signal that command */
	SHIM_EXIT,	/* wait status, and optionally a message to print */
	SHIM_MAKE_DIRS, /* path */
};
