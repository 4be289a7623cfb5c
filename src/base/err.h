/*
 * Errors. A function that can fail returns -1 (or NULL) and fills a struct err with the cause and,
 * where there is one, the remedy. The top of the program reports it once.
 */
#pragma once

#include <stdbool.h>

#define EXIT_SJAIL 125	    /* sjail's own failure */
#define EXIT_CANNOT_RUN 126 /* a blocked or unrunnable command */
#define EXIT_NOT_FOUND 127

/* What err_errno() suggests for EAGAIN, which is how fork(2) and pthread_create(3) fail. */
#define ERR_PROCESS_LIMIT_REMEDY \
	"you may be at your limit on processes and threads: end some, or raise `ulimit -u`"

#define PRINTF_LIKE(format_arg) __attribute__((format(printf, format_arg, (format_arg) + 1)))

/* Plain data, so that a child can send it to its parent whole. */
struct err {
	char cause[1024];
	char remedy[512];
	int errnum;    /* errno, if a system call was the cause */
	int status;    /* the exit status to use; 0 leaves it to the program */
	bool verbatim; /* @cause is in Slurm's own words: print it with no prefix */
	bool fatal;    /* Slurm would have called fatal(), which ignores SLURM_EXIT_ERROR */
};

/* Each of these returns -1 and keeps errno. err_set() and err_errno() start a new error. */
int err_set(struct err *err, const char *format, ...) PRINTF_LIKE(2);
/* Appends ": " and the text of errno. */
int err_errno(struct err *err, const char *format, ...) PRINTF_LIKE(2);
int err_remedy(struct err *err, const char *format, ...) PRINTF_LIKE(2);
/* Puts context and ": " before the cause. */
int err_prefix(struct err *err, const char *format, ...) PRINTF_LIKE(2);
/* Starts an error that repeats Slurm's verdict word for word, with its exit status. */
int err_verbatim(struct err *err, int status, const char *format, ...) PRINTF_LIKE(3);
/* The same, for one of Slurm's fatal() messages, whose status is always 1. */
int err_fatal(struct err *err, const char *format, ...) PRINTF_LIKE(2);

/* Writes "@prefix: cause\n  fix: remedy\n" to @fd, with control characters escaped. */
void err_report(int fd, const char *prefix, const struct err *err);
