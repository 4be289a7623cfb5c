#pragma once

#include "base/err.h"

/* Starts a detached thread with a small stack, since there may be a thousand. */
int thread_start(void *(*run)(void *context), void *context, struct err *err);
/* Call before the first thread. */
void thread_limit_memory(void);
