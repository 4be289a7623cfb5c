/*
 * Type checks. A passed value reaches the real client, and from there the environment of the
 * site's prologs, outside the jail. A check makes it harmless; whether it makes sense is left to
 * Slurm, which words its own complaint.
 */
#pragma once

#include "chaperon/grammar/table.h"

/* The longest value that is passed on. Lists of CPU masks are the longest in real use. */
#define VALUE_MAX 65536

/* @label is how the user gave the value: "--name", or a variable. */
int value_check(const struct submission *submission, enum value_type type, const char *label,
		const char *value, struct err *err);
/* Refuses a name that would lead out of its directory, where a site names logs after jobs (%x). */
int value_check_job_name(const char *name, struct err *err);
/* What the type allows, for the manual. */
const char *value_describe(enum value_type type);
