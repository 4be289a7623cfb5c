#include <signal.h>

#include "base/fd.h"
#include "base/stall_watchdog.h"
#include "cli/cli.h"
#include "cli/nested.h"

static const struct stall_watch stalls = {
	.fd = STDERR_FILENO,
	.prefix = "sjail",
	.remedy = "take it out of PATH or your config, or tell your administrator",
	.give_up_seconds = STALL_GIVE_UP_SECONDS,
	.status = EXIT_SJAIL,
};

static cli_action *choose_action(const struct cli *cli)
{
	if (cli->action)
		return cli->action;
	return cli->inside ? inside_command : run_command;
}

static void do_nothing(int number)
{
	(void)number;
}

/* A write past `ulimit -f` then fails, and is reported. Unlike SIG_IGN, no program inherits this.
 */
static void survive_size_limit(void)
{
	if (signal(SIGXFSZ, do_nothing) == SIG_IGN)
		(void)signal(SIGXFSZ, SIG_IGN);
}

int main(int argc, char **argv)
{
	struct err err = { 0 };
	struct cli cli = { 0 };
	int status = -1;

	(void)argc;
	if (fd_fill_stdio() < 0)
		return EXIT_SJAIL;
	survive_size_limit();
	cli.inside = inside_view();
	if (!cli.inside)
		stall_watchdog_start(&stalls);
	if (cli_parse(&cli, argv, environ, &err) == 0)
		status = choose_action(&cli)(&cli, &err);
	stall_watchdog_stop();
	cli_free(&cli);
	if (status >= 0)
		return status;
	err_report(STDERR_FILENO, "sjail", &err);
	return err.status ? err.status : EXIT_SJAIL;
}
