#include "run/checkpoint/progress.h"

#include <stdio.h>

#include "base/fd.h"
#include "base/stall_watchdog.h"

#define FIRST_MS 1000
#define TERMINAL_MS 250
#define LOG_MS 10000
#define ERASE_LINE "\r\033[K"

struct progress progress_begin(const char *task)
{
	long long now = clock_ms();

	return (struct progress){ .task = task, .start = now, .next = now + FIRST_MS };
}

long long progress_step(struct progress *progress, uint64_t count, const char *unit)
{
	long long now = clock_ms();

	stall_watchdog_step();
	if (progress->task && now >= progress->next) {
		bool terminal = isatty(STDERR_FILENO);

		dprintf(STDERR_FILENO, "%ssjail: %s: %llu %s%s", terminal ? ERASE_LINE : "",
			progress->task, (unsigned long long)count, unit, terminal ? "" : "\n");
		progress->on_screen = terminal;
		progress->next = now + (terminal ? TERMINAL_MS : LOG_MS);
	}
	return now - progress->start;
}

void progress_end(struct progress *progress)
{
	if (progress->on_screen)
		dprintf(STDERR_FILENO, ERASE_LINE);
	progress->on_screen = false;
}
