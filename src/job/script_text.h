/*
 * A user's script as Slurm and the site's hooks get it: the same text, but for lines that a
 * scheduler could take for a directive (#SBATCH, #PBS, #BSUB, #DW, or a site's own word).
 */
#pragma once

#include "base/buf.h"

/* Appends @script, with "# " before each such line. */
void script_text_disarm(struct buf *out, const char *script);
/* The script that script_text_disarm() was given, byte for byte. The caller frees it. */
char *script_text_restore(const char *text) __attribute__((returns_nonnull));
