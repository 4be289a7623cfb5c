/* The one table of the options of sbatch, srun and salloc. An option without a row is refused. */
#pragma once

#include "chaperon/grammar/submission.h"

#define CLIENT_COUNT 3
/* Releases are written as YYMM. These are the ones that the table describes. */
#define RELEASE_OLDEST 2205
#define RELEASE_NEWEST 2605

enum option_use {
	USE_PASSED,  /* given to the real client */
	USE_INSIDE,  /* carried out by sjail, inside the jail */
	USE_REFUSED, /* an error, with @reason and @remedy */
	USE_ALIAS,   /* another spelling of @same_as */
};

/* What a value may hold: see value.c. */
enum value_type {
	TYPE_FLAG,
	TYPE_WORD,
	TYPE_SPEC,
	TYPE_EXPRESSION,
	TYPE_TEXT,
	TYPE_HOSTS,
	TYPE_MAIL,
	TYPE_CLUSTERS,
	TYPE_NO_VALUE, /* Slurm takes an optional value, and sjail does not */
	TYPE_BYTES,    /* this and those below never reach the real client */
	TYPE_JOB_ID,
	TYPE_OPEN_MODE,
	TYPE_USER_ENV,
	TYPE_UMASK,
};

/* How an option can make Slurm give a job more. Budgets count by this: see budget/demand.c. */
enum growth {
	GROWTH_SAME = 0,	   /* it cannot */
	GROWTH_COUNTED = 1 << 0,   /* by its value, which budgets read or refuse */
	GROWTH_CORES = 1 << 1,	   /* each CPU can become a core */
	GROWTH_ALL_CPUS = 1 << 2,  /* up to every CPU of each node */
	GROWTH_WHOLE = 1 << 3,	   /* every CPU and GPU of each node */
	GROWTH_ANY_TASKS = 1 << 4, /* without --ntasks or --nodes, any number of nodes */
	GROWTH_APART = 1 << 5,	   /* without --nodes, a node for each task */
	GROWTH_ANY_NODES = 1 << 6, /* without --nodes, any number of nodes */
	GROWTH_LAYOUT = GROWTH_ALL_CPUS | GROWTH_ANY_TASKS,
	GROWTH_SPREAD = GROWTH_APART | GROWTH_ANY_TASKS,
	GROWTH_ANY_WHOLE = GROWTH_ANY_NODES | GROWTH_WHOLE,
};

struct option_rule {
	const char *name;
	char letter;
	unsigned int clients; /* a set of enum submit_client */
	enum option_use use;
	enum value_type type;
	enum growth growth;
	int since, before;  /* the first release with it, and the first without; 0 for no bound */
	bool optional;	    /* its value may be left out */
	bool per_component; /* does not carry over to a job's next component */
	bool unnamed;	    /* set only by a variable or a #PBS line */
	bool argv_only;	    /* has no effect in a directive */
	bool stops;	    /* ends parsing */
	/* For sbatch, srun and salloc: names with spaces between, weakest first. */
	const char *variables[CLIENT_COUNT];
	const char *same_as;
	const char *cancels; /* an option that this one unsets */
	const char *reason, *remedy;
};

extern const struct option_rule option_rules[];
extern const size_t option_rule_count;

/* A variable that a client reads, and that stands for no option. */
struct variable_rule {
	const char *name;
	unsigned int clients;
	enum value_type type;
};

extern const struct variable_rule variable_rules[];
extern const size_t variable_rule_count;

/* The release of the Slurm that sjail is built for. */
int release_built_for(void);
const char *client_name(enum submit_client client);
/* Does this client of this release have the option? */
bool rule_applies(const struct option_rule *rule, enum submit_client client, int release);
/* The row for @name, after aliases, or NULL. */
const struct option_rule *rule_find(const char *name, enum submit_client client, int release);
/* Appends the variables that set @rule for @client, weakest first. */
void rule_variables(const struct option_rule *rule, enum submit_client client, struct strv *names);
