/* The reports of --doctor, --self-test and --check-config: findings, each with a remedy. */
#pragma once

#include "cli/cli.h"

#define CHECKLIST_VERSION 1

enum finding {
	FINDING_OK,
	FINDING_NOTE, /* nothing is wrong: the check does not apply, say */
	FINDING_WARN,
	FINDING_FAIL,
};

/* Appends to the JSON array @list. */
void checklist_add(struct json_object *list, enum finding finding, const char *name,
		   const char *format, ...) PRINTF_LIKE(4);
/* Gives the latest finding its remedy. */
void checklist_fix(struct json_object *list, const char *format, ...) PRINTF_LIKE(2);
void checklist_add_err(struct json_object *list, enum finding finding, const char *name,
		       const struct err *err);
/* Makes a failure called @name a warning. */
void checklist_soften(struct json_object *list, const char *name);
/* Returns the exit status: 1 if anything failed, else 0; or -1. */
int checklist_print(const struct cli *cli, struct json_object *list, struct err *err);

/* Fails within a jail, where the command would describe the jail's own copy of things. */
int check_outside_jail(const struct cli *cli, struct err *err);
/* Runs one of Slurm's real clients, with @args after its name. Returns its exit status, or -1. */
int check_run_client(const struct policy *policy, const char *const *args, struct buf *out,
		     struct err *err);
