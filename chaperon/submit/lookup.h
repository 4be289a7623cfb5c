/* Questions about the jail's files, which the shim answers. Returned strings are the caller's. */
#pragma once

#include "chaperon/call/request.h"

/* Searches the jail's PATH and @cwd for @name, as Slurm's clients do. NULL if it is not there. */
char *lookup_program(struct request *request, const char *name, const char *cwd, bool cwd_first,
		     int access_mode);

/* The nodes in the file at @path, as a list with commas. */
char *lookup_nodes(struct request *request, const char *path, struct err *err);

/*
 * Refuses early a log that the job could not write. If it @must_last, warns of one that will go
 * with the job. This is a courtesy: the boundary is that the file is opened inside the job's jail.
 */
int lookup_check_log(struct request *request, const char *cwd, const char *pattern, bool must_last,
		     struct err *err);
