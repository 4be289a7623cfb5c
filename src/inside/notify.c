/* sjail-notify: rings the terminal that the jail was started from. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/fd.h"
#include "base/text.h"

#define MESSAGE_MAX 1024

static const char usage[] =
	"Usage: sjail-notify [MESSAGE]...\n"
	"Rings the terminal or tmux window that the jail was started from. Terminals with\n"
	"desktop notifications also show MESSAGE.\n";

/* An agent's hooks have no controlling terminal, and in an inner tmux it is the wrong one. */
static int open_terminal(void)
{
	const char *path = getenv("SJAIL_TTY");
	const int flags = O_WRONLY | O_NOCTTY | O_CLOEXEC;
	int fd = path ? open(path, flags) : -1;

	return fd >= 0 ? fd : open("/dev/tty", flags);
}

int main(int argc, char **argv)
{
	auto_buf struct buf message = { 0 };
	auto_buf struct buf out = { 0 };
	auto_fd int terminal = -1;
	struct err err;

	if (argc == 2 && streq(argv[1], "--help"))
		return fputs(usage, stdout) < 0;
	for (int i = 1; i < argc; i++) {
		buf_add_char(&message, ' ');
		text_escape(&message, argv[i]);
	}
	if (message.len)
		buf_addf(&out, "\033]9;sjail:%.*s\033\\", MESSAGE_MAX, message.data);
	buf_add_char(&out, '\a');
	terminal = open_terminal();
	if (terminal >= 0 && fd_write_all(terminal, out.data, out.len) == 0)
		return 0;
	err_set(&err, "this jail has no terminal to ring");
	err_remedy(&err, "start sjail with a terminal on its input, output or error stream");
	err_report(STDERR_FILENO, "sjail-notify", &err);
	return 1;
}
