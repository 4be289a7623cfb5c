/*
 * What all the query clients share: a table of options, where no row means refused, and a command
 * line and an environment rebuilt from checked values.
 */
#pragma once

#include <getopt.h>

#include "chaperon/call/client.h"
#include "chaperon/query/rewrite.h"

#define QUERY_VALUE_MAX 65536 /* bytes in a value that reaches the real client */

#define NO_SUCH_NAME "no:such:name" /* of a user or an account */

enum query_use {
	USE_PASS,   /* goes to the real client */
	USE_OWN,    /* the handler decides what does */
	USE_SELECT, /* the same, for what chooses among sacct's records */
	USE_ALONE,  /* prints a text and ends the client: --help */
};

struct query_option {
	const char *name; /* NULL if it has only a letter */
	char letter;
	int has_arg;
	enum query_use use;
	const char *also[2]; /* other names */
	char also_letter;
	int since, until;		  /* the releases that have it, as SLURM_RELEASE; 0: all */
	bool (*valid)(const char *value); /* NULL: any text without control characters */
	const char *refusal, *remedy;
};

#define FLAG(name_, letter_) .name = (name_), .letter = (letter_), .has_arg = no_argument
#define VALUE(name_, letter_) .name = (name_), .letter = (letter_), .has_arg = required_argument
#define MAYBE(name_, letter_) .name = (name_), .letter = (letter_), .has_arg = optional_argument
#define ALONE(name_, letter_) FLAG(name_, letter_), .use = USE_ALONE

#define CLUSTERS_ROW VALUE("clusters", 'M'), .use = USE_OWN, .also = { "cluster" }
#define AUTOCOMPLETE_ROW VALUE("autocomplete", 0), .use = USE_ALONE, .since = 2302
/* --json and --yaml took no value before 23.11. */
#define DATA_ROW(name_)                                                                     \
	.name = (name_), .has_arg = SLURM_RELEASE < 2311 ? no_argument : optional_argument, \
	.valid = is_parser_name
#define YAML_REFUSED                                                   \
	.refusal = "its output cannot be limited to what is in scope", \
	.remedy = "use --json, which YAML parsers also read"

/* Checks of values. is_text(): not too long, and with no control character. */
bool is_text(const char *value);
bool is_format(const char *value);
bool is_parser_name(const char *value);
/* A list of nodes, and not a file's name. */
bool is_node_list(const char *value);
bool is_anything(const char *value);

struct query;

struct query_client {
	const struct query_option *options;
	size_t option_count;
	const char *const *variables; /* passed on from the jail; NULL-terminated, or NULL */
	const char *usage_hint;	      /* NULL: Try "CLIENT --help" for more information */
	int (*serve)(struct query *query, struct err *err);
};

struct given_option {
	const struct query_option *row;
	char *value;
};

struct query {
	struct request *request;
	const struct policy *policy;
	struct given_option *given;
	size_t given_count;
	struct strv operands;
	struct client_call call; /* starts with the passed options and variables */
	struct rewrite rewrite;
	struct buf held; /* stdout, after output_run_held() */
};

/* Parses @request by @client's table, and has it served. A request_handler but for @client. */
int query_serve(const struct query_client *client, struct request *request, struct err *err);

/* The last use of the option that has @name in the table, or NULL. */
const struct given_option *query_find(const struct query *query, const char *name);
/* Its value, or else that of the jail's @variable (which may be NULL), or NULL. */
const char *query_value(const struct query *query, const char *name, const char *variable);
/* Appends the word for an option. */
void query_emit(const struct given_option *given, struct strv *args);
/* Appends the job ids in every use of --@name. */
void query_ids(const struct query *query, const char *name, struct strv *words);

/* Does the comma-separated list of names and uids include the user? */
bool users_include_me(const struct policy *policy, const char *users);
/*
 * The user to filter by, given --@option, --me and @variable: the user's own uid, or if they leave
 * the user out, an account that exists everywhere. No other name is ever looked up.
 */
char *query_user(const struct query *query, const char *option, const char *variable);

/* For clients that add up each --@option: is there none, one with the user in it, or --@all? */
bool query_asks_for_me(const struct query *query, const char *option, const char *all);

/* Appends the clusters that @list names; "all" means those that policy allows. */
int clusters_resolve(const struct policy *policy, const char *list, struct strv *clusters,
		     struct err *err);
/* The same for --clusters or SLURM_CLUSTERS. It stays empty if neither is given. */
int query_clusters(const struct query *query, struct strv *clusters, struct err *err);
/* Adds --clusters to the call, if any are asked for. */
int query_pass_clusters(struct query *query, struct err *err);
/* Adds --@name for a list of nodes. The shim reads it first if it names a file. */
int query_pass_nodes(struct query *query, const char *name, struct err *err);

/* Runs the call as it stands, with @more (which may be NULL) after its arguments. */
int query_run(struct query *query, const struct strv *more, struct err *err);
/*
 * Calls @serve for each cluster that was asked for, with --clusters in the call, or once with NULL.
 * Returns -1 or the worst status.
 */
int query_each_cluster(struct query *query,
		       int (*serve)(struct query *query, const char *cluster, size_t index,
				    struct err *err),
		       struct err *err);
/* Calls @once; with --iterate, again and again. */
int query_iterate(struct query *query, int (*once)(struct query *query, struct err *err),
		  struct err *err);
/*
 * Reports that jobs_load() failed with @err as the real client would: Slurm's error after @prefix.
 * Returns -1.
 */
int query_load_failed(const char *prefix, struct err *err);
