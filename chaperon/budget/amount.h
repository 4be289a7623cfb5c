/*
 * Quantities as Slurm's options spell them. A parser returns -1 for what it cannot read, and never
 * less than Slurm would make of the text. Sums and products stop at AMOUNT_MAX.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define AMOUNT_MAX ((int64_t)1 << 50) /* also "unlimited" */

int64_t amount_add(int64_t a, int64_t b);
int64_t amount_times(int64_t a, int64_t b);
/* Rounds up. */
int64_t amount_divide(int64_t a, int64_t b);

/* A count, with an optional "k" or "m". */
int64_t amount_count(const char *text);
/* The most that a value of --nodes allows. */
int64_t amount_nodes(const char *text);
/* A size, in MiB. */
int64_t amount_memory(const char *text);
/* A time limit, in minutes. */
int64_t amount_minutes(const char *text);

/*
 * How many of the resource @name a list such as "gpu:a100:2,gres/gpu=1,nic" asks for. If @name is
 * NULL, the items have no name, as in --gpus.
 */
int64_t amount_listed(const char *list, const char *name);
/* What follows "@name=" in Slurm's own list of TRES, which may be NULL; -1 if it is absent. */
int64_t amount_tres(const char *list, const char *name);
