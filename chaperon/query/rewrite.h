/*
 * Puts the user's values back into what a client prints. Slurm knows only the ledger entry and the
 * files in it, so each such path becomes the WorkDir, Command, StdIn, StdOut or StdErr that was
 * asked for. This is for fidelity alone: scope never depends on it.
 */
#pragma once

#include "base/buf.h"
#include "chaperon/slurm/ids.h"

#define OUTPUT_MAX (1U << 30) /* of a client's output that is held at once */

struct rewrite {
	const struct policy *policy;
	const struct jobs *jobs; /* for patterns in file names; may be NULL */
	struct decoys decoys;
	bool expands;  /* the client expands patterns */
	bool for_json; /* what is unset is "" */

	/* The rest is this file's own. */
	struct json_object *submit_lines; /* Slurm's, by the first entry in each */
	struct json_object *ids;	  /* job ids by entry */
	char *entry;			  /* the one that @record was read from */
	struct ledger_record record;
	uint32_t last_id;
};

void rewrite_free(struct rewrite *rewrite);
/* Sets @jobs (which may be NULL), and learns their submit lines where Slurm gives them. */
void rewrite_use(struct rewrite *rewrite, const struct jobs *jobs);
/* Has @line, as Slurm recorded it, replaced by the user's. */
void rewrite_submit_line(struct rewrite *rewrite, const char *line);
void rewrite_text(struct rewrite *rewrite, const char *text, size_t len, struct buf *out);
/* The same for a stream: takes from @in what it safely can. */
void rewrite_stream(struct rewrite *rewrite, struct buf *in, struct buf *out, bool last);
/* The same for every string within @value. */
void rewrite_json(struct rewrite *rewrite, struct json_object *value);
