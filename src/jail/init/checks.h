/* The checks of another program's work that sjail-init runs inside, before it becomes init. */
#pragma once

#define VERIFY_CONTROL_FD 3

enum check_kind {
	CHECK_READ_ONLY,
	CHECK_WRITABLE,
	CHECK_HIDDEN,
	CHECK_NAMESPACE,
	CHECK_SET_MODE,
	CHECK_SET_SCOPE,
};

/* In the jail: receives the checks, runs them and becomes init. Returns the exit status. */
int verify_and_serve(void);
