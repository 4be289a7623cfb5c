/* ssh to a node of the job, as a step. All of it runs inside the jail, and none of it is trusted.
 */
#pragma once

#include "base/strv.h"

#define EXIT_SSH 255
#define SESSION_PROGRAM "libexec/sjail-node-session"

/*
 * sjail-node-session answers in lines, which srun passes on at once and unharmed: the mark, one of
 * the letters below, and base64. Other lines are a prolog's or a wrapper's.
 */
#define SESSION_MARK "\001sjail-ssh "
enum session_line {
	SESSION_STDOUT = 'o',
	SESSION_STDERR = 'e',
	SESSION_EXIT = 'x',	 /* one byte, the status */
	SESSION_EXIT_STAY = 's', /* the same, but the step stays for what runs in the background */
};

struct ssh_call {
	char *host, *user;
	char *command;	   /* NULL for a shell */
	char *unsupported; /* an option that a step has no counterpart of */
	struct strv env;   /* from SendEnv and SetEnv */
	bool for_real_ssh; /* whatever the host: another port, a jump host, a question, a mistake */
	bool no_stdin, background, subsystem, wants_terminal, no_terminal;
};

void ssh_call_parse(struct ssh_call *call, int argc, char **argv);
void ssh_call_free(struct ssh_call *call);

/* Slurm's name for the one of @nodelist that @host means, which the caller frees; or NULL. */
char *ssh_find_node(const char *host, const char *nodelist);

/* Runs the srun of @argv, carries the session's streams, and returns ssh's exit status or -1. */
int ssh_relay(const struct strv *argv, const struct strv *env, bool no_stdin, struct err *err);
