/* Command lines, split by getopt_long(3) as Slurm's clients split them. */
#pragma once

#include <getopt.h>

#include "base/err.h"
#include "base/strv.h"

struct scan_option {
	const char *name; /* NULL if it has only a letter */
	char letter;	  /* 0 if it has only a name */
	int has_arg;	  /* no_argument, required_argument or optional_argument */
	const void *row;  /* the caller's; names with one row are one option to prefix matching */
};

struct scanner {
	const char *client; /* for messages */
	const struct scan_option *options;
	size_t count;
	bool stop_at_operand; /* as sbatch, srun and salloc do */
	/*
	 * Called for each option, in order. @value is NULL if it has none. Any result but 0 ends
	 * the scan, and is its result. It must not start another scan.
	 */
	int (*found)(const void *row, const char *value, void *context, struct err *err);
	void *context;
	/* How this client ends on a bad option: lines after getopt's own, or NULL; status. */
	const char *usage_hint;
	int usage_status;
};

/*
 * Scans @args (without argv[0]), and appends what is not an option to @operands. An unknown,
 * ambiguous or incomplete option gives a verbatim error in getopt's words.
 */
int scan_args(const struct scanner *scanner, char *const *args, struct strv *operands,
	      struct err *err);
