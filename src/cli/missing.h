/* What the user's set-up points to that the jail lacks: the notice at a start, and its remedy. */
#pragma once

#include "cli/cli.h"
#include "run/told.h"

enum lack_kind {
	LACK_VARIABLE,
	LACK_DROPPED, /* a variable that the jail does not get */
	LACK_SETTING,
	LACK_LINK,
	LACK_SCRIPT,
};

struct lack {
	enum lack_kind kind;
	char *named_by; /* a variable's name, or the path of the file or link */
	char *path;	/* as named; for a link, the link */
	bool hostile;	/* a jail may have chosen @path */
	bool writable;	/* it is of use only so */
	/* From lack_examine(): */
	char *real;	     /* what would be mapped; canonical as far as it was looked up */
	char *spelling;	     /* the same, by way of the links that can be trusted; or NULL */
	const char *refusal; /* why it is not offered, or NULL */
	const char *caution; /* why it needs an answer of its own, or NULL */
};

struct lacks {
	const struct policy *policy;
	const struct plan *plan;
	/* At a start: look briefly, and only at what is news. NULL: look thoroughly. */
	struct told *news;
	struct lack *v;
	size_t n;
	bool incomplete; /* a limit ended the search */
};

void lacks_free(struct lacks *lacks);
#define auto_lacks __attribute__((cleanup(lacks_free)))

/* missing_find.c */
void lacks_find(struct lacks *lacks, char *const *env);
/* missing_judge.c: completes @lack. False if the jail has it, or is not meant to. */
bool lack_examine(const struct lacks *lacks, struct lack *lack);

void missing_notice(struct buf *out, const struct cli *cli, const struct policy *policy,
		    const struct plan *plan);
cli_action grant_missing_command;
