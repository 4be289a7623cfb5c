/* What --status, --stop and --resume share: whose state it is, and which projects. */
#pragma once

#include "cli/cli.h"
#include "run/queue.h"

struct control {
	struct policy policy; /* as far as the state and Slurm's clients */
	bool all_projects;
	bool site_forces; /* the site puts some plain jobs in jails */
	const char *jail; /* the start of an id, from --jail; or NULL */
	/* Their directories: one project may have state in several places. */
	struct strv states;
	struct strv reported; /* the faults so far */
};

/* Fills the zeroed @control, for the project of @cli unless @all_projects. Obeys --user. */
int control_open(struct control *control, const struct cli *cli, bool all_projects,
		 struct err *err);
void control_free(struct control *control);
#define auto_control __attribute__((cleanup(control_free)))

/* Reports a fault that must not keep the rest from being done. */
void control_fail(struct control *control, const struct err *err);

/* The policy as if it were that of the project in @state. It owns nothing. */
struct policy control_policy_of(const struct control *control, char *state, char *project);

/* A new array of the chosen jails, as in run/running.h. */
struct json_object *control_jails(struct control *control, int timeout_ms);
/* Appends the chosen jobs. Returns -1 if Slurm may have more. Both report their own faults. */
int control_jobs(struct control *control, struct queue *queue);
/* The same for those that the site forced into a jail. It may have a long log to read. */
int control_forced_jobs(struct control *control, struct queue *queue);
/* May any of the projects have a job? */
bool control_used_slurm(const struct control *control);

/* The project whose state is in @project_state, or NULL. The caller frees it. */
char *control_project(const char *project_state);
/* New objects, as the reports show them. */
struct json_object *control_show_jail(struct json_object *jail);
struct json_object *control_show_job(const struct queued_job *job);
