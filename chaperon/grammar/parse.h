/* What the parsers of a submission's three sources share. Private to this directory. */
#pragma once

#include "chaperon/grammar/table.h"

/* Appends an empty component. */
int component_add(struct submission *submission, struct err *err);
/* Checks an option, and adds it to a component. @value and @variable may be NULL. */
int option_add(struct submission *submission, size_t index, const struct option_rule *rule,
	       const char *value, enum option_origin origin, const char *variable, struct err *err);
/* Fails, saying why, if @rule is refused. @variable is the one that set it, or NULL. */
int option_check_allowed(const struct option_rule *rule, const char *variable, struct err *err);
/* Adds the options at the start of @words to a component, and the other words to @rest. */
int options_scan(struct submission *submission, size_t index, enum option_origin origin,
		 char *const *words, struct strv *rest, struct err *err);

/* One line of a script. */
struct script_line {
	const char *file;
	unsigned int number;
	char *text;
	const char *next; /* where the line after it starts */
};

/* Steps to the next line; false at the end. Start with @file and @next set. */
bool script_next_line(struct script_line *line);
void script_line_free(struct script_line *line);
/* Appends the words of a directive. @text points into @line, past the marker. */
int script_split(struct submission *submission, const struct script_line *line, const char *text,
		 struct strv *words, struct err *err);

/* Adds what the script's #BSUB or #PBS lines ask for to a component. */
int foreign_translate(struct submission *submission, size_t index, struct err *err);
/* Adds the option @name as a directive would. */
int foreign_add(struct submission *submission, size_t index, const char *name, const char *value,
		struct err *err);
/* Adds the options for the value of `#PBS -l`. */
int pbs_resources(struct submission *submission, size_t index, const char *text, struct err *err);
