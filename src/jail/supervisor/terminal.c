#include "jail/supervisor/terminal.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/fd.h"

#define CHUNK_SIZE 16384
/* More than a terminal buffers, so that only a process that is still writing is cut short. */
#define DRAIN_CHUNKS_MAX 256

/* A description of its own can be non-blocking without disturbing the shell's. */
static int reopen(int fd)
{
	const int flags = O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC;
	char path[32] = "/dev/tty";
	int fresh;

	if (tcgetsid(fd) != getsid(0))
		(void)snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	fresh = open(path, flags);
	return fresh >= 0 ? fresh : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

bool terminal_open(struct terminal *terminal)
{
	static const int order[] = { STDOUT_FILENO, STDERR_FILENO, STDIN_FILENO };

	for (size_t i = 0; i < sizeof(order) / sizeof(order[0]); i++) {
		if (!isatty(order[i]))
			continue;
		terminal->outer = reopen(order[i]);
		/* In a pipeline the keyboard may be a pager's: leave it until the task asks. */
		terminal->wanted = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
		return true;
	}
	return false;
}

static bool in_foreground(const struct terminal *terminal)
{
	pid_t group = tcgetpgrp(terminal->outer);

	/* Job control does not apply to a terminal that is not the controlling one. */
	return group < 0 ? errno == ENOTTY : group == getpgrp();
}

int terminal_attach(struct terminal *terminal, int master)
{
	int slave = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
	struct termios modes;

	terminal->master = master;
	if (slave < 0 || tcgetattr(terminal->outer, &modes) < 0) {
		fd_release(&slave);
		return -1;
	}
	/* Otherwise these are the passing modes of a line editor or a pager. */
	if ((terminal->wanted && in_foreground(terminal)) || (modes.c_lflag & ICANON))
		tcsetattr(slave, TCSANOW, &modes);
	terminal_update(terminal);
	return slave;
}

void terminal_resize(const struct terminal *terminal)
{
	struct winsize size;

	if (terminal->master >= 0 && ioctl(terminal->outer, TIOCGWINSZ, &size) == 0)
		ioctl(terminal->master, TIOCSWINSZ, &size);
}

void terminal_update(struct terminal *terminal)
{
	struct termios raw;

	terminal_resize(terminal);
	if (terminal->master < 0 || !terminal->wanted || !in_foreground(terminal)) {
		terminal->grabbed = false;
		return;
	}
	if (!terminal->grabbed && tcgetattr(terminal->outer, &terminal->saved) < 0)
		return;
	raw = terminal->saved;
	raw.c_iflag &= ~(tcflag_t)(BRKINT | ICRNL | IGNCR | INLCR | ISTRIP | IXON | PARMRK);
	raw.c_oflag &= ~(tcflag_t)OPOST;
	raw.c_lflag &= ~(tcflag_t)(ECHO | ECHONL | ICANON | IEXTEN | ISIG);
	raw.c_cc[VMIN] = 1;
	raw.c_cc[VTIME] = 0;
	terminal->grabbed = tcsetattr(terminal->outer, TCSADRAIN, &raw) == 0;
}

/* Undoes the inner terminal's newline translation where the outer one will repeat it. */
static size_t drop_returns(const struct terminal *terminal, char *data, size_t len)
{
	struct termios modes;
	size_t kept = 0;

	if (terminal->grabbed || tcgetattr(terminal->outer, &modes) < 0 ||
	    !(modes.c_oflag & OPOST) || !(modes.c_oflag & ONLCR))
		return len;
	for (size_t i = 0; i < len; i++)
		if (data[i] != '\r' || i + 1 == len || data[i + 1] != '\n')
			data[kept++] = data[i];
	return kept;
}

/* Closing the master side hangs up the jail's terminal. */
static void hang_up(struct terminal *terminal)
{
	if (terminal->grabbed && in_foreground(terminal))
		tcsetattr(terminal->outer, TCSADRAIN, &terminal->saved);
	terminal->grabbed = false;
	fd_release(&terminal->master);
}

static bool relay_output(struct terminal *terminal)
{
	char data[CHUNK_SIZE];
	ssize_t got = read(terminal->master, data, sizeof(data));

	if (got < 0 && errno == EAGAIN)
		return false;
	if (got > 0 &&
	    fd_write_all(terminal->outer, data, drop_returns(terminal, data, (size_t)got)) == 0)
		return true;
	hang_up(terminal);
	return false;
}

static bool holds_key(const struct terminal *terminal, const char *data, size_t len, int key)
{
	cc_t byte = terminal->saved.c_cc[key];

	return byte != _POSIX_VDISABLE && memchr(data, byte, len);
}

static void read_input(struct terminal *terminal)
{
	char data[CHUNK_SIZE];
	ssize_t got = read(terminal->outer, data, sizeof(data));

	if (got > 0) {
		terminal->typed_interrupt = holds_key(terminal, data, (size_t)got, VINTR);
		terminal->typed_suspend = holds_key(terminal, data, (size_t)got, VSUSP);
		buf_add(&terminal->input, data, (size_t)got);
	} else if (got < 0 && errno == EIO && tcgetpgrp(terminal->outer) >= 0) {
		terminal->grabbed = false; /* the shell took the terminal back */
	} else if (got == 0 || errno != EAGAIN) {
		hang_up(terminal);
	}
}

void terminal_watch(const struct terminal *terminal, struct pollfd *fds)
{
	bool waiting = terminal->input.len;

	fds[0] = (struct pollfd){ terminal->master, waiting ? POLLIN | POLLOUT : POLLIN, 0 };
	fds[1] = (struct pollfd){ terminal->grabbed && !waiting ? terminal->outer : -1, POLLIN, 0 };
}

void terminal_relay(struct terminal *terminal, const struct pollfd *fds)
{
	ssize_t taken;

	if (terminal->master >= 0 && (fds[0].revents & ~POLLOUT))
		relay_output(terminal);
	if (terminal->grabbed && fds[1].revents)
		read_input(terminal);
	if (terminal->master < 0 || !terminal->input.len)
		return;
	taken = write(terminal->master, terminal->input.data, terminal->input.len);
	if (taken > 0)
		buf_consume(&terminal->input, (size_t)taken);
}

void terminal_release(struct terminal *terminal)
{
	for (int i = 0; i < DRAIN_CHUNKS_MAX && terminal->master >= 0; i++)
		if (!relay_output(terminal))
			break;
	if (terminal->grabbed && in_foreground(terminal))
		tcsetattr(terminal->outer, TCSADRAIN, &terminal->saved);
	terminal->grabbed = false;
}

void terminal_close(struct terminal *terminal)
{
	terminal_release(terminal);
	fd_release(&terminal->master);
	fd_release(&terminal->outer);
	buf_free(&terminal->input);
}
