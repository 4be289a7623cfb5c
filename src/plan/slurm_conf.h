/* Reading Slurm's configuration files without libslurm, which is slow to load and may call out. */
#pragma once

#include "base/strv.h"

/* Zeroed is empty. */
struct slurm_file {
	struct strv settings; /* "key=value" in order, with each key in lower case */
	struct strv paths;    /* the file and those that it includes */
};

void slurm_file_free(struct slurm_file *file);
#define auto_slurm_file __attribute__((cleanup(slurm_file_free)))

/*
 * Reads the absolute @path into the empty @file, but for the lines about nodes and partitions.
 * A file that is absent or closed to the user adds no setting, and is no error.
 */
int slurm_file_read(struct slurm_file *file, const char *path, struct err *err);
/* Appends every value of the lower-case @key. */
void slurm_file_values(const struct slurm_file *file, const char *key, struct strv *values);
/* Appends the value of each @name ("socket=") in the comma-separated @options. */
void slurm_option_values(const char *options, const char *name, struct strv *values);
/* Appends the socket that a value of AuthInfo or AccountingStoragePass names, if any. */
void slurm_auth_socket(const char *value, struct strv *sockets);
/* @path with %h and %n filled in for this host. @node is NULL outside a job. */
char *slurm_expand_path(const char *path, const char *node) __attribute__((returns_nonnull));
