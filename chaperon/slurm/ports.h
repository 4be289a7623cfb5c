/* The ports that slurm.conf gives single nodes. libslurm has them only from slurmctld. */
#pragma once

#include "base/strv.h"

/*
 * Appends each port, as N or N-M, that a Port= in @text names, and each file that it includes.
 * False if a value cannot be read.
 */
bool ports_parse(const char *text, struct strv *ports, struct strv *includes);
/* The same for the file at @path and all that it includes. False if any of them cannot be read. */
bool ports_from_file(const char *path, struct strv *ports);
