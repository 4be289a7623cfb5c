/*
 * A call of sbatch, srun or salloc, parsed as Slurm parses it: from the command line, the script's
 * directives and the environment, through the one table of options.
 */
#pragma once

#include "base/buf.h"
#include "policy/policy.h"

#define COMPONENTS_MAX 128	   /* as in Slurm */
#define COMPONENT_OPTIONS_MAX 1024 /* from all sources, repeats included */
#define DIRECTIVE_WORDS_MAX 4096   /* of one component */

enum submit_client {
	CLIENT_SBATCH = 1 << 0,
	CLIENT_SRUN = 1 << 1,
	CLIENT_SALLOC = 1 << 2,
};

/* Weakest first. */
enum option_origin {
	FROM_DIRECTIVE,
	FROM_ENV,
	FROM_ARGV
};

struct option_rule;

struct option_value {
	const struct option_rule *rule;
	const char *name; /* the rule's own name, whichever spelling was used */
	char *value;	  /* NULL if it has none */
	enum option_origin origin;
	char *variable; /* FROM_ENV: its name */
	bool cleared;	/* a flag that its variable turns off */
};

/* One part of a heterogeneous job; other jobs have one. */
struct component {
	struct option_value *options;
	size_t option_count;
	/* What follows the options. For sbatch and salloc, only the last component has any. */
	struct strv command;
	bool old_marker; /* had a #SLURM line, which sbatch warns of */
};

struct submission {
	enum submit_client client;
	const struct policy *policy;
	struct component *components;
	size_t component_count;

	/* The rest is the parsers' own. */
	int release;
	struct option_rule *site_rules; /* from slurm.options */
	struct strv site_names;
	struct strv variables; /* checked, and for every component */
	char *script, *script_name;
	bool old_separator; /* the script says "packjob", which sbatch warns of */
	bool stopped;	    /* by --help, --usage or --version */
};

/*
 * Parsing, in this order. Each call fails on the first option that is refused, has no row, or has
 * a value outside its type; where Slurm would reject the input too, in Slurm's words. sbatch needs
 * the command line first, to learn which script to read; srun and salloc have no script step.
 */
int submission_parse_args(struct submission *submission, enum submit_client client,
			  const struct policy *policy, char *const *args, struct err *err);
/* The same for another release of Slurm than the one that sjail is built for, as YYMM. */
int submission_parse_args_as(struct submission *submission, int release, enum submit_client client,
			     const struct policy *policy, char *const *args, struct err *err);
/*
 * Checks the script as sbatch does, then reads its #SBATCH, #PBS and #BSUB lines. @name is NULL for
 * stdin. Does nothing with --wrap.
 */
int submission_parse_script(struct submission *submission, const char *name,
			    const struct buf *script, struct err *err);
/* Reads the input variables. Afterwards all components exist, and the calls below may be used. */
int submission_parse_env(struct submission *submission, char *const *env, struct err *err);
/* Fills @err with srun's words for a --jobid that Slurm does not know. Returns -1. */
int submission_no_such_job(const char *id, struct err *err);
/* Gives an error in Slurm's words the exit status that SLURM_EXIT_ERROR in @env asks for. */
void submission_exit_error(char *const *env, struct err *err);
void submission_free(struct submission *submission);

/*
 * The option @name as it applies to component @index, after precedence and what carries over from
 * earlier components; NULL if it is unset.
 */
const struct option_value *submission_find(const struct submission *submission, size_t index,
					   const char *name);
/* Its value; NULL if it is unset or has none. */
const char *submission_value(const struct submission *submission, size_t index, const char *name);
/* Replaces every @name of a component with one on the command line, checked like any other. */
int submission_set(struct submission *submission, size_t index, const char *name, const char *value,
		   struct err *err);
void submission_unset(struct submission *submission, size_t index, const char *name);

/*
 * Appends what the real client needs for the passed options of a component: `--name=value` words
 * to @words, and to @env the variables for options that came from one, since Slurm treats some of
 * those differently. Options that are done inside the jail yield nothing. Fails if a value still
 * names a file (a node list with a "/"). Options from directives are left to the next call.
 */
int submission_emit(const struct submission *submission, size_t index, struct strv *words,
		    struct strv *env, struct err *err);
/*
 * Appends an #SBATCH line for each passed option that came from a directive, for all components.
 * They go right after the first line of the script that the real sbatch gets. On its command line
 * they would outrank the variables, and those of a later component would apply to the first.
 */
int submission_emit_directives(const struct submission *submission, struct buf *script,
			       struct err *err);
