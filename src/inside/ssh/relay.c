/*
 * The near end of a session. srun gets none of the caller's descriptors, since it may outlast ssh:
 * it holds the step for as long as the command's background processes run.
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "base/text.h"
#include "inside/ssh/ssh.h"

#define CHUNK 65536

static volatile sig_atomic_t srun_pid;

static void end_step(int number)
{
	(void)number;
	if (srun_pid > 0)
		kill(srun_pid, SIGTERM);
	_exit(EXIT_SSH);
}

static void *send_input(void *pipe_end)
{
	int to = *(int *)pipe_end;
	char data[CHUNK];

	while (fd_wait(STDIN_FILENO, POLLIN, -1) > 0) {
		ssize_t got = read(STDIN_FILENO, data, sizeof(data));

		if (got < 0 && (errno == EAGAIN || errno == EINTR))
			continue;
		if (got <= 0 || fd_write_all(to, data, (size_t)got) < 0)
			break;
	}
	close(to);
	return NULL;
}

/* Returns the line's letter, or 0 if it has none; or -1 if its data is lost. */
static int obey_line(const char *line, size_t length, int *status)
{
	const char *mark = memmem(line, length, SESSION_MARK, strlen(SESSION_MARK));
	const char *letter = mark ? mark + strlen(SESSION_MARK) : NULL;
	auto_buf struct buf data = { 0 };

	fd_write_all(STDERR_FILENO, line, mark ? (size_t)(mark - line) : length);
	if (!letter)
		return 0;
	if (!base64_decode(&data, letter + 1, length - (size_t)(letter + 1 - line)) || !data.len) {
		errno = EBADMSG;
		return -1;
	}
	if (*letter == SESSION_STDOUT)
		return fd_write_all(STDOUT_FILENO, data.data, data.len);
	if (*letter == SESSION_STDERR)
		fd_write_all(STDERR_FILENO, data.data, data.len);
	else
		*status = (unsigned char)data.data[0];
	return *letter;
}

static int receive(int lines, int complaints, struct err *err)
{
	struct pollfd from[] = { { lines, POLLIN, 0 }, { complaints, POLLIN, 0 } };
	auto_buf struct buf text = { 0 };
	int status = -1;

	while (from[0].fd >= 0 || from[1].fd >= 0) {
		auto_buf struct buf said = { 0 };
		const char *end;

		if (TEMP_FAILURE_RETRY(poll(from, ARRAY_LEN(from), -1)) < 0)
			return err_errno(err, "cannot wait for the step");
		if (from[1].revents && buf_read_some(&said, complaints) <= 0)
			from[1].fd = -1;
		fd_write_all(STDERR_FILENO, buf_str(&said), said.len);
		if (from[0].revents && buf_read_some(&text, lines) <= 0)
			from[0].fd = -1;
		while ((end = memchr(buf_str(&text), '\n', text.len))) {
			size_t length = (size_t)(end + 1 - buf_str(&text));
			int letter = obey_line(buf_str(&text), length, &status);

			if (letter < 0 && errno == EPIPE)
				end_step(SIGPIPE);
			if (letter < 0)
				return err_errno(err, "cannot pass on the command's output");
			if (letter == SESSION_EXIT_STAY)
				return status;
			buf_consume(&text, length);
		}
	}
	spawn_wait(srun_pid);
	srun_pid = 0;
	return status < 0 ? err_set(err, "the step ended before the command did") : status;
}

int ssh_relay(const struct strv *argv, const struct strv *env, bool no_stdin, struct err *err)
{
	static const int fatal[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	static int in[2];
	int out[2], errors[2], status;
	pthread_t sender;

	if (pipe2(in, O_CLOEXEC) < 0 || pipe2(out, O_CLOEXEC) < 0 || pipe2(errors, O_CLOEXEC) < 0)
		return err_errno(err, "cannot make a pipe");
	srun_pid = spawn_start(&(struct spawn){ .path = argv->v[0],
						.argv = argv->v,
						.env = env->v,
						.fds = (int[]){ in[0], out[1], errors[1] },
						.fd_count = 3,
						.new_session = true },
			       err);
	if (srun_pid < 0)
		return -1;
	close(in[0]);
	close(out[1]);
	close(errors[1]);
	(void)signal(SIGPIPE, SIG_IGN);
	for (size_t i = 0; i < ARRAY_LEN(fatal); i++)
		if (signal(fatal[i], end_step) == SIG_IGN)
			(void)signal(fatal[i], SIG_IGN);
	errno = no_stdin ? close(in[1]) : pthread_create(&sender, NULL, send_input, &in[1]);
	status = errno ? err_errno(err, "cannot pass on the input") :
			 receive(out[0], errors[0], err);
	if (status < 0 && srun_pid > 0)
		kill(srun_pid, SIGTERM);
	return status;
}
