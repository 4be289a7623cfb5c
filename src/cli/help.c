/* --help, --help-all and --version. */
#include "base/mem.h"
#include "cli/flags.h"

#define HELP_COLUMN 28
#define USAGE                                                                            \
	"Usage: sjail [OPTION]... [--] [COMMAND [ARG]...]\n"                             \
	"Runs COMMAND, or your shell, in a jail that sees one project and no secrets.\n" \
	"The Slurm jobs that it submits run in the same jail.\n"

/* It must fit a terminal of 80 by 24, with a prompt. */
static const char common_uses[] =
	USAGE "\n"
	      "In your project's directory:\n"
	      "  sjail claude                        run an agent; only this directory changes\n"
	      "  sjail --ro /data --rw /scratch/x    a shell that also reads and writes these\n"
	      "  sjail --allow example.org make      let one command reach a host\n"
	      "\n"
	      "When something is missing inside:\n"
	      "  sjail --explain ~/data              why, and what to do about it\n"
	      "  sjail --grant example.org           allow a host, in running jails too\n"
	      "  sjail --grant-ro ~/data             likewise a path; or --grant-rw\n"
	      "  sjail --requests                    what the agent asks for; then --approve ID\n"
	      "\n"
	      "While it runs, and afterwards:\n"
	      "  sjail --status    sjail --stop      list, or end, its jails and jobs\n"
	      "  sjail --report                      what happened\n"
	      "  sjail --diff      sjail --undo      show, or put back, what an agent changed\n"
	      "\n"
	      "sjail --doctor checks this host; --help-all and man sjail list every option.\n";

int help_command(const struct cli *cli, struct err *err)
{
	auto_buf struct buf out = { 0 };

	(void)cli;
	buf_add_str(&out, common_uses);
	return cli_print(&out, err);
}

int help_all_command(const struct cli *cli, struct err *err)
{
	auto_buf struct buf out = { 0 };

	(void)cli;
	buf_add_str(&out, USAGE);
	flags_each(flag) {
		auto_free char *value = flag_value_text(flag);
		size_t start = out.len;
		int width;

		if (!flag->name) {
			buf_addf(&out, "\n%s\n", flag->help);
			continue;
		}
		if (flag->letter)
			buf_addf(&out, "  -%c, --%s", flag->letter, flag->name);
		else
			buf_addf(&out, "      --%s", flag->name);
		if (value)
			buf_addf(&out, " %s", value);
		width = (int)(out.len - start);
		if (width >= HELP_COLUMN - 1) {
			buf_add_char(&out, '\n');
			width = 0;
		}
		buf_addf(&out, "%*s%s\n", HELP_COLUMN - width, "", flag->help);
	}
	buf_add_str(
		&out,
		"\nThe exit status is the command's; 125 if sjail fails, 126 if the command is\n"
		"blocked or cannot be run, and 127 if it is not found. See sjail(1).\n");
	return cli_print(&out, err);
}

int version_command(const struct cli *cli, struct err *err)
{
	auto_buf struct buf out = { 0 };

	buf_addf(&out, cli->json ? "{\"sjail\":\"%s\"}\n" : "sjail %s\n", PACKAGE_VERSION);
	return cli_print(&out, err);
}
