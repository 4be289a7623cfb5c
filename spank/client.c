/*
 * The plugin in the real sbatch, srun and salloc. With --sjail the client starts again inside a
 * jail, where it is a shim, so that such a job takes the same way as any other jailed job.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/err.h"
#include "base/layout.h"
#include "job/ticket.h"
#include "spank/parts.h"

#define DECOY_SCRIPT "#!/bin/sh\nexit 125\n"

static int client_argc;
static char **client_argv;
static int real_stdin = -1;
static off_t stdin_offset = -1;

/* glibc passes a library's constructors the program's arguments. */
__attribute__((constructor)) static void note_arguments(int argc, char **argv)
{
	client_argc = argc;
	client_argv = argv;
}

__attribute__((noreturn)) static void fail(const char *cause, const char *remedy)
{
	(void)fprintf(stderr, "%s: sjail: %s\n  fix: %s\n", program_invocation_short_name, cause,
		      remedy);
	_exit(1);
}

static bool has_word(const char *word)
{
	for (int i = 1; i < client_argc; i++)
		if (strcmp(client_argv[i], word) == 0)
			return true;
	return false;
}

/* sbatch reads a script from stdin before it tells of --sjail, so it gets a decoy meanwhile. */
void client_before_options(void)
{
	int decoy;

	if (strcmp(program_invocation_short_name, "sbatch") != 0)
		return;
	stdin_offset = lseek(STDIN_FILENO, 0, SEEK_CUR);
	if (!has_word("--sjail") || getenv(TICKET_PLUGIN_VARIABLE))
		return;
	real_stdin = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (real_stdin < 0)
		return;
	decoy = memfd_create("sjail", MFD_CLOEXEC);
	if (decoy < 0 || pwrite(decoy, DECOY_SCRIPT, strlen(DECOY_SCRIPT), 0) < 0 ||
	    dup2(decoy, STDIN_FILENO) < 0)
		fail("cannot set the standard input aside", "name a script file");
	close(decoy);
}

static void restore_stdin(void)
{
	if (real_stdin >= 0) {
		dup2(real_stdin, STDIN_FILENO);
		close(real_stdin);
		real_stdin = -1;
	}
}

int client_jail_option(int value, const char *argument, int remote)
{
	char **argv;

	(void)value;
	(void)argument;
	if (remote || getenv(TICKET_PLUGIN_VARIABLE))
		return 0;
	argv = client_argv ? calloc((size_t)client_argc + 4, sizeof(*argv)) : NULL;
	if (!argv)
		fail("cannot read this command's arguments", "put `sjail` before it instead");
	restore_stdin();
	if (stdin_offset >= 0)
		lseek(STDIN_FILENO, stdin_offset, SEEK_SET);
	memcpy(argv, (const char *[]){ "sjail", "--quiet", "--", program_invocation_short_name },
	       4 * sizeof(*argv));
	memcpy(argv + 4, client_argv + 1, (size_t)(client_argc - 1) * sizeof(*argv));
	execv(SJAIL_PATH, argv);
	free(argv);
	fail("this host has the plugin, but not " SJAIL_PATH,
	     "ask your administrator to install all of sjail here");
}

/* Reached only if the word "--sjail" was no option, but a value or the script's argument. */
void client_after_options(void)
{
	if (real_stdin >= 0 && lseek(STDIN_FILENO, 0, SEEK_CUR) > 0)
		fail("the word --sjail is another option's value here",
		     "join the two with \"=\", as in --comment=--sjail");
	restore_stdin();
}

/* Slurm takes any prefix of an option that no other shares: one of at least @shortest bytes. */
static const char *unconfinable_option(int command_words)
{
	static const struct {
		const char *name, *variable;
		size_t shortest;
	} options[] = { { "--multi-prog", NULL, 4 },
			{ "--task-prolog", "SLURM_TASK_PROLOG", 8 },
			{ "--task-epilog", "SLURM_TASK_EPILOG", 8 },
			{ "--container", "SLURM_CONTAINER", 7 } };

	for (size_t row = 0; row < COUNT(options); row++) {
		if (options[row].variable && getenv(options[row].variable))
			return options[row].name;
		for (int i = 1; i < client_argc - command_words; i++) {
			size_t length = strcspn(client_argv[i], "=");

			if (length >= options[row].shortest &&
			    strncmp(client_argv[i], options[row].name, length) == 0)
				return options[row].name;
		}
	}
	return NULL;
}

/* A node cannot see these options, and runs a task's epilog even if the task was refused. */
void client_before_launch(spank_t spank)
{
	char **argv = NULL, cause[128], reason[REASON_SIZE];
	const char *option;
	int argc = 0;

	spank_get_item(spank, S_JOB_ARGV, &argc, &argv);
	/* Under --multi-prog Slurm has added a word. */
	option = unconfinable_option(argc > 1 && !has_word(argv[1]) ? argc - 1 : argc);
	if (!option)
		option = container_option(spank);
	if (!option || getenv(TICKET_PLUGIN_VARIABLE)) {
		unsetenv(UNCONFINABLE_VARIABLE);
		return;
	}
	(void)snprintf(cause, sizeof(cause), UNCONFINABLE_CAUSE, option);
	if (force_verdict(spank, reason) == VERDICT_JAILED ||
	    setenv(UNCONFINABLE_VARIABLE, option, 1) < 0)
		fail(cause, UNCONFINABLE_REMEDY);
}
