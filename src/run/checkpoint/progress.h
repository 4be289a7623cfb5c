/* The clock of one long task: its time limit, and its progress on stderr after the first second. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
	const char *task; /* NULL shows nothing */
	long long start, next;
	bool on_screen; /* a line is there to be erased */
};

struct progress progress_begin(const char *task);
/* Shows "@count @unit" when that is due, and returns the milliseconds since the beginning. */
long long progress_step(struct progress *progress, uint64_t count, const char *unit);
void progress_end(struct progress *progress);
#define auto_progress __attribute__((cleanup(progress_end)))
