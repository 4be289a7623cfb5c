/* The rows of the table of flags, for the parser and the help. */
#pragma once

#include "cli/cli.h"

struct flag {
	const char *name; /* NULL: a heading of the help */
	char letter;
	const char *value; /* its name in the help; NULL if it takes none */
	const char *help;
	int (*store)(struct cli *cli, const struct flag *flag, const char *value, struct err *err);
	const char *section, *key; /* where it goes in the config */
	size_t field;		   /* or in struct cli */
	cli_action *action;
	const char *needs; /* the actions that it refines, as "--log or --report" */
	bool choice;	   /* its value is one of its key's choices */
	bool optional;	   /* its value is */
	bool inside;	   /* the action works within a jail */
	bool words;	   /* the action takes a command, or other words */
};

/* Ends with a row that has no @help. */
extern const struct flag cli_flags[];

#define flags_each(flag_) for (const struct flag *flag_ = cli_flags; flag_->help; flag_++)

/* The name of @flag's value, or its choices; NULL if it takes none. The caller frees it. */
char *flag_value_text(const struct flag *flag);

cli_action help_command, help_all_command, version_command;
