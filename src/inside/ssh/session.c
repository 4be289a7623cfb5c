/*
 * sjail-node-session terminal|sftp|streams =COMMAND|- [NAME=VALUE]...: the far end of an ssh to a
 * node of the job. It is the step's task, inside the jail, and does what sshd does for a session.
 */
#include <fcntl.h>
#include <poll.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "inside/ssh/ssh.h"

static const char *find_sftp_server(void)
{
	static const char *const paths[] = { "/usr/lib/openssh/sftp-server",
					     "/usr/libexec/openssh/sftp-server",
					     "/usr/libexec/ssh/sftp-server",
					     "/usr/lib/ssh/sftp-server" };

	for (size_t i = 0; i < ARRAY_LEN(paths); i++)
		if (access(paths[i], X_OK) == 0)
			return paths[i];
	return "sftp-server";
}

/* A launcher's daemon that saw the step's variables would take itself for rank 0 of 1. */
static void make_env(struct strv *env, const char *shell, char *const *sent)
{
	static const char *const steps[] = { "SLURM*", "SRUN_*", "PMI*", NULL };

	for (char **entry = environ; *entry; entry++)
		if (!text_matches(*entry, steps) || starts_with(*entry, "SLURM_JOB_ID="))
			env_put(env, *entry);
	env_set(env, "SHELL", shell);
	/* By this, bash knows to read ~/.bashrc for a command. */
	env_set(env, "SSH_CLIENT", "127.0.0.1 0 22");
	for (; *sent; sent++)
		env_put(env, *sent);
}

static int say(enum session_line letter, const void *data, size_t length)
{
	auto_buf struct buf line = { 0 };

	buf_addf(&line, SESSION_MARK "%c", letter);
	base64_encode(&line, data, length);
	buf_add_char(&line, '\n');
	return fd_write_all(STDOUT_FILENO, line.data, line.len);
}

static int carry_output(int out, int errors)
{
	struct pollfd from[] = { { out, POLLIN, 0 }, { errors, POLLIN, 0 } };

	while (from[0].fd >= 0 || from[1].fd >= 0) {
		if (TEMP_FAILURE_RETRY(poll(from, ARRAY_LEN(from), -1)) < 0)
			return -1;
		for (size_t i = 0; i < ARRAY_LEN(from); i++) {
			auto_buf struct buf data = { 0 };

			if (!from[i].revents)
				continue;
			if (buf_read_some(&data, from[i].fd) <= 0)
				from[i].fd = -1;
			else if (say(i ? SESSION_STDERR : SESSION_STDOUT, data.data, data.len) < 0)
				return -1;
		}
	}
	return 0;
}

/* As with sshd, the session is over once the shell has ended and its output is closed. */
static int serve(struct spawn shell, struct err *err)
{
	int out[2], errors[2], status;
	unsigned char code;
	pid_t pid;

	if (pipe2(out, O_CLOEXEC) < 0 || pipe2(errors, O_CLOEXEC) < 0 ||
	    prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
		return err_errno(err, "cannot prepare the session");
	shell.fds = (int[]){ STDIN_FILENO, out[1], errors[1] };
	shell.fd_count = 3;
	pid = spawn_start(&shell, err);
	if (pid < 0)
		return -1;
	close(STDIN_FILENO);
	close(out[1]);
	close(errors[1]);
	if (carry_output(out[0], errors[0]) < 0)
		return err_errno(err, "cannot pass on the command's output");
	status = spawn_wait(pid);
	code = WIFEXITED(status) ? (unsigned char)WEXITSTATUS(status) : EXIT_SSH;
	while ((pid = waitpid(-1, NULL, WNOHANG)) > 0)
		continue;
	if (say(pid == 0 ? SESSION_EXIT_STAY : SESSION_EXIT, &code, 1) < 0)
		return err_errno(err, "cannot pass on the command's status");
	/* Slurm would end the daemons with this task. */
	while (TEMP_FAILURE_RETRY(wait(NULL)) > 0)
		continue;
	return 0;
}

static int start(char **words, struct err *err)
{
	const struct passwd *user = getpwuid(getuid());
	const char *shell = user && user->pw_shell[0] ? user->pw_shell : "/bin/sh";
	const char *home = getenv("HOME") ? getenv("HOME") : "/";
	auto_strv struct strv argv = { 0 };
	auto_strv struct strv env = { 0 };

	make_env(&env, shell, words + 2);
	strv_pushf(&argv, "%s%s", words[1][0] == '=' ? "" : "-", path_base(shell));
	if (words[1][0] == '=') {
		strv_push(&argv, "-c");
		strv_push(&argv, streq(words[0], "sftp") ? find_sftp_server() : words[1] + 1);
	}
	if (chdir(home) < 0)
		return err_errno(err, "cannot enter %s", home);
	if (!streq(words[0], "terminal"))
		return serve(
			(struct spawn){ .path = shell, .argv = argv.v, .env = env.v, .cwd = home },
			err);
	execve(shell, argv.v, env.v);
	return err_errno(err, "cannot run %s", shell);
}

int main(int argc, char **argv)
{
	struct err err = { 0 };

	if (argc < 3)
		err_set(&err, "this program is started by the jail's ssh");
	else if (start(argv + 1, &err) == 0)
		return 0;
	err_report(STDERR_FILENO, "ssh: sjail", &err);
	return EXIT_SSH;
}
