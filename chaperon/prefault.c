#include "chaperon/prefault.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "base/file.h"
#include "base/strv.h"

#define POPULATE_READ 22
#define POPULATE_WRITE 23
#define MAPS_BYTES_MAX (1U << 20)
#define MAPPING_BYTES_MAX (2U << 20)

/* @line begins "START-END rwxp". */
static void populate(const char *line)
{
	char *rest;
	unsigned long start = strtoul(line, &rest, 16);
	unsigned long size = strtoul(rest + 1, &rest, 16) - start;

	/* A request uses little of libslurm and its plugins. */
	if (size <= MAPPING_BYTES_MAX && !strstr(rest, "slurm"))
		madvise((void *)start, size, rest[2] == 'w' ? POPULATE_WRITE : POPULATE_READ);
}

void prefault(void)
{
	auto_buf struct buf maps = { 0 };
	auto_strv struct strv lines = { 0 };

	tzset();
	if (file_read(AT_FDCWD, "/proc/self/maps", &maps, MAPS_BYTES_MAX) < 0)
		return;
	strv_split(&lines, buf_str(&maps), "\n");
	strv_each(line, &lines)
		populate(*line);
}
