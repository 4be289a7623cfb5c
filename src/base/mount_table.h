/* The kernel's list of a namespace's mounts. Reading it touches no filesystem. */
#pragma once

#include "base/buf.h"

/* The strings point into the table's text. */
struct mount_row {
	unsigned long long id;
	const char *point, *type, *source, *options;
};

/* Zeroed is empty. A mount comes after the one that it is stacked on. */
struct mount_table {
	struct mount_row *rows;
	size_t count;
	struct buf text;
};

void mount_table_free(struct mount_table *table);
#define auto_mount_table __attribute__((cleanup(mount_table_free)))

/* Replaces @table with what the open mountinfo file @fd says now. Returns -1 with errno set. */
int mount_table_read(struct mount_table *table, int fd);
/* The same for the caller's namespace. */
int mount_table_read_own(struct mount_table *table);
/* The topmost mount at exactly @point, or NULL. */
const struct mount_row *mount_table_at(const struct mount_table *table, const char *point);
