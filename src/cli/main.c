#include "base/fd.h"
#include "cli/cli.h"

int main(int argc, char **argv)
{
	struct err err = { 0 };
	struct cli cli = { 0 };
	int status = -1;

	(void)argc;
	if (fd_fill_stdio() < 0)
		return EXIT_SJAIL;
	if (cli_parse(&cli, argv, environ, &err) == 0)
		status = (cli.action ? cli.action : run_command)(&cli, &err);
	cli_free(&cli);
	if (status >= 0)
		return status;
	err_report(STDERR_FILENO, "sjail", &err);
	return err.status ? err.status : EXIT_SJAIL;
}
