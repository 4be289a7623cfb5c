/*
 * The backends, strongest first. A new one is a row here, and a file in jail/backend that defines
 * `const struct backend backend_NAME`.
 */
#pragma once

#define BACKEND_ROWS(ROW)       \
	ROW(NATIVE, native)     \
	ROW(BWRAP, bwrap)       \
	ROW(FIREJAIL, firejail) \
	ROW(LANDLOCK, landlock)
