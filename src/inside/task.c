/*
 * sjail-task SOCKET: the first program of a task, inside the jail. It does with the user's paths
 * and programs what slurmstepd would have done outside, in the same words, and then becomes the
 * payload.
 */
#include <fcntl.h>
#include <pwd.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "fence/fence.h"
#include "jail/relocation.h"
#include "job/task_spec.h"

#define SCRIPT_OUTPUT_MAX (4U << 20)
#define LOGIN_TIMEOUT_MS 120000
#define EPILOG_TIMEOUT_S 5
#define LOGIN_MARK "sjail-login-environment"
/* Slurm records its error for a batch job's file that it cannot open as ExitCode=0:53. */
#define IO_ERROR_SIGNAL 53

PRINTF_LIKE(1) static void complain(const char *format, ...)
{
	auto_free char *text = NULL;
	va_list args;

	va_start(args, format);
	text = xvasprintf(format, args);
	va_end(args);
	(void)fprintf(stderr, "slurmstepd: error: %s\n", text);
}

/* Never made here: in the jail's own /tmp, a new file would swallow the output. */
static int open_site_output(const char *path)
{
	int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
	struct err err;

	if (fd >= 0)
		return fd;
	err_errno(&err, "this site sends the job's output to %s, which the jail cannot write",
		  path);
	err_remedy(&err, "ask your administrator to add its directory to filesystem.rw");
	err_report(STDERR_FILENO, "sjail", &err);
	return -1;
}

/* What O_TRUNC does, but on NFS that costs a request even for a file that was just made. */
static int make_empty(int fd)
{
	struct stat st;

	if (fstat(fd, &st) < 0)
		return -1;
	if (!S_ISREG(st.st_mode) || (!st.st_size && labs(time(NULL) - st.st_mtime) <= 1))
		return 0;
	return ftruncate(fd, 0);
}

static int open_output(const struct task_spec *spec, int stream)
{
	const char *path = spec->stdio[stream];
	int64_t truncate = stream == STDOUT_FILENO ? TASK_TRUNCATE_OUT : TASK_TRUNCATE_ERR;
	int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY;
	auto_free char *parent = path_parent(path);
	auto_fd int fd = -1;

	if (spec->flags & TASK_SITE_FILE(stream))
		return open_site_output(path);
	if (spec->flags & TASK_MAKE_DIRS)
		file_make_dirs(parent, 0755);
	fd = open(path, flags, 0666);
	if (fd >= 0 && (!(spec->flags & truncate) || make_empty(fd) == 0))
		return take_fd(&fd);
	complain("Could not open %s file %s: %s", stream == STDOUT_FILENO ? "stdout" : "stderr",
		 path, strerror(errno));
	return -1;
}

/* Opens the output files, and gives the waiter its ends: it adds Slurm's notices and the labels. */
static int redirect_output(const struct task_spec *spec, int socket)
{
	auto_frame struct frame sent = { 0 };
	auto_frame struct frame reply = { 0 };
	int mine[3] = { -1, -1, -1 }, ends[2];
	struct err err;

	for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
		size_t before = sent.fd_count;

		if (spec->stdio[stream][0]) {
			mine[stream] = open_output(spec, stream);
			if (mine[stream] < 0)
				return -1;
			sent.fds[sent.fd_count++] = mine[stream];
		}
		if (mine[stream] >= 0 && (spec->flags & TASK_LABEL)) {
			if (pipe2(ends, O_CLOEXEC) < 0)
				return -1;
			sent.fds[sent.fd_count++] = ends[0];
			mine[stream] = ends[1];
		}
		wire_put_int(&sent.body, (int64_t)(sent.fd_count - before));
	}
	if (!sent.fd_count)
		return 0;
	if (wire_send(socket, TASK_OPENED, &sent.body, sent.fds, sent.fd_count) < 0 ||
	    wire_receive(socket, &reply, -1, &err) <= 0)
		return -1;
	for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
		if (mine[stream] >= 0 && dup2(mine[stream], stream) < 0)
			return -1;
	return 0;
}

static int redirect_input(const char *path)
{
	auto_fd int fd = path[0] ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY) : -1;

	if (!path[0] || (fd >= 0 && dup2(fd, STDIN_FILENO) == STDIN_FILENO))
		return 0;
	complain("Could not open stdin file %s: %s", path, strerror(errno));
	return -1;
}

/* Lays the job's variables over those of a login shell, which runs here and not outside. */
static void add_login_env(struct strv *env)
{
	const struct passwd *user = getpwuid(getuid());
	auto_strv struct strv start = { 0 };
	auto_strv struct strv login = { 0 };
	auto_strv struct strv argv = { 0 };
	auto_buf struct buf out = { 0 };
	const char *mark;
	struct err err;

	if (!user)
		return;
	strv_extend(&start, environ);
	env_set(&start, "HOME", user->pw_dir);
	env_set(&start, "SHELL", user->pw_shell);
	env_set(&start, "USER", user->pw_name);
	env_set(&start, "LOGNAME", user->pw_name);
	strv_pushf(&argv, "-%s", path_base(user->pw_shell));
	strv_push(&argv, "-c");
	strv_push(&argv, "echo " LOGIN_MARK "; /usr/bin/env -0");
	spawn_capture(&(struct spawn){ .path = user->pw_shell,
				       .argv = argv.v,
				       .env = start.v,
				       .cwd = user->pw_dir },
		      &out, SCRIPT_OUTPUT_MAX, LOGIN_TIMEOUT_MS, &err);
	mark = memmem(buf_str(&out), out.len, LOGIN_MARK "\n", sizeof(LOGIN_MARK));
	if (mark)
		strv_split_nul(&login, mark + sizeof(LOGIN_MARK),
			       out.len - (size_t)(mark - out.data) - sizeof(LOGIN_MARK));
	else
		strv_extend(&login, start.v);
	strv_each(entry, env)
		env_put(&login, *entry);
	env_set(&login, "SLURM_GET_USER_ENV", "1");
	strv_free(env);
	strv_extend(env, login.v);
}

/* This node's list can be longer than the login jail's. One with the user's additions stays. */
static bool extends_no_proxy(const struct strv *env, const char *name)
{
	const char *before = env_get(env->v, name) ?: "";

	return strcasecmp(name, "no_proxy") == 0 && *before &&
	       starts_with(getenv(name) ?: "", before);
}

/* This process started with the variables that this jail sets. The user may override most. */
static void add_jail_env(struct strv *env)
{
	static const char *const binding[] = { "SJAIL", "SJAIL_*", "SLURM_CONF", NULL };
	const char *library = getenv("LD_PRELOAD");

	for (char **entry = environ; *entry; entry++) {
		auto_free char *name = env_name(*entry);

		if (text_matches(name, binding) || !env_get(env->v, name) ||
		    extends_no_proxy(env, name))
			env_put(env, *entry);
	}
	/* The user's own list must not displace the fence's library. */
	if (library)
		fence_preload(env, library);
	env_setf(env, "SLURM_TASK_PID", "%d", (int)getpid());
}

static void obey_prolog_line(struct strv *env, const char *line)
{
	const char *rest = line + strcspn(line, " ");
	auto_free char *name = NULL;

	rest += strspn(rest, " \t");
	name = xstrndup(rest, strcspn(rest, "= \t"));
	if (starts_with(line, "print "))
		(void)dprintf(STDOUT_FILENO, "%s\n", rest);
	else if (starts_with(line, "export ") && strchr(rest, '='))
		env_set(env, name, strchr(rest, '=') + 1);
	else if (starts_with(line, "unset "))
		env_unset(env, name);
}

/* Returns the prolog's exit status. */
static int run_prolog(struct task_spec *spec)
{
	auto_free char *cwd = getcwd(NULL, 0);
	auto_free char *path = path_join(cwd ? cwd : "/", spec->prolog);
	char *const argv[] = { spec->prolog, NULL };
	auto_strv struct strv lines = { 0 };
	auto_buf struct buf out = { 0 };
	struct err err;
	int status;

	env_set(&spec->env, "SLURM_SCRIPT_CONTEXT", "prolog_task");
	status = spawn_capture(
		&(struct spawn){ .path = path, .argv = argv, .env = spec->env.v, .cwd = cwd }, &out,
		SCRIPT_OUTPUT_MAX, -1, &err);
	if (status < 0)
		complain("%s", err.cause);
	strv_split(&lines, buf_str(&out), "\n");
	strv_each(line, &lines)
		obey_prolog_line(&spec->env, *line);
	status = status < 0 ? EXIT_NOT_FOUND : WIFEXITED(status) ? WEXITSTATUS(status) : 1;
	if (status)
		complain("--task-prolog failed status=%d", status);
	return status;
}

static void make_tmpdir(struct strv *env)
{
	const char *dir = env_get(env->v, "TMPDIR");
	struct stat st;
	int cause;

	if (dir && mkdir(dir, 0700) == 0)
		return;
	cause = errno;
	if (dir) {
		if (stat(dir, &st) < 0)
			complain("Unable to create TMPDIR [%s]: %s", dir, strerror(cause));
		else if (!S_ISDIR(st.st_mode))
			complain("TMPDIR [%s] is not a directory", dir);
		else if (access(dir, W_OK | X_OK) < 0)
			complain("TMPDIR [%s] is not writeable", dir);
		else
			return;
		complain("Setting TMPDIR to /tmp");
	}
	env_set(env, "TMPDIR", "/tmp");
}

/* Slurm's own search, which differs from execvp's, and whose result becomes argv[0]. */
static char *find_program(const char *name, char *const *env)
{
	auto_free char *cwd = getcwd(NULL, 0);
	auto_strv struct strv dirs = { 0 };
	struct stat st;

	if (name[0] == '.' && cwd)
		return path_join(cwd, name);
	strv_split(&dirs, name[0] == '/' ? NULL : env_get(env, "PATH"), ":");
	strv_each(dir, &dirs) {
		auto_free char *path = xasprintf("%s/%s", *dir, name);

		if (stat(path, &st) == 0 && !S_ISDIR(st.st_mode))
			return take_ptr(&path);
	}
	return xstrdup(name);
}

/* Policy may have lowered a hard limit since the waiter read the soft one. */
static void take_on_limits(const struct task_spec *spec)
{
	for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
		struct rlimit limit;

		if (getrlimit((__rlimit_resource_t)resource, &limit) < 0 ||
		    spec->limits[resource] >= limit.rlim_cur)
			continue;
		limit.rlim_cur = spec->limits[resource];
		setrlimit((__rlimit_resource_t)resource, &limit);
	}
}

static int execute(struct task_spec *spec)
{
	char first[256] = "";
	auto_fd int fd = -1;
	int cause;

	str_replace(&spec->argv.v[0], find_program(spec->argv.v[0], spec->env.v));
	take_on_limits(spec);
	execve(spec->argv.v[0], spec->argv.v, strv_array(&spec->env));
	cause = errno;
	if (cause == ENOENT)
		fd = open(spec->argv.v[0], O_RDONLY | O_CLOEXEC);
	if (fd >= 0 && read(fd, first, sizeof(first) - 1) > 2 && starts_with(first, "#!"))
		complain("execve(): bad interpreter(%.*s): %s", (int)strcspn(first + 2, "\n"),
			 first + 2, strerror(cause));
	else
		complain("execve(): %s: %s", spec->argv.v[0], strerror(cause));
	return cause;
}

/* Returns its wait status, or -1. Its whole process group ends with it, or when its time is up. */
static int run_limited(struct task_spec *spec)
{
	const struct timespec limit = { EPILOG_TIMEOUT_S, 0 };
	sigset_t child;
	pid_t pid;

	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP },
		  NULL);
	sigprocmask(SIG_BLOCK, &child, NULL);
	pid = fork();
	if (pid < 0)
		return -1;
	/* In both, so that the group exists whichever runs first. */
	setpgid(pid, pid);
	if (pid == 0) {
		signals_reset();
		execute(spec);
		_exit(EXIT_NOT_FOUND);
	}
	(void)TEMP_FAILURE_RETRY(sigtimedwait(&child, NULL, &limit));
	kill(-pid, SIGKILL);
	return spawn_wait(pid);
}

static int run_epilog(struct task_spec *spec)
{
	auto_free char *path = find_program(spec->argv.v[0], spec->env.v);
	int status = -1;

	if (access(path, R_OK | X_OK) < 0)
		complain("Could not run user task_epilog [%s]: access denied", spec->argv.v[0]);
	else
		status = run_limited(spec);
	if (status > 0 && WIFEXITED(status) && !(spec->flags & TASK_TELL_WAIT_STATUS))
		status = WEXITSTATUS(status);
	if (status)
		complain("TaskEpilog failed status=%d", status);
	return 0;
}

/* The submitting jail's backend, or this one's, may have the home and /tmp at other paths. */
static void carry_paths(struct task_spec *spec)
{
	for (size_t i = 0; i < ARRAY_LEN(spec->stdio); i++)
		relocation_carry_path(&spec->stdio[i], spec->env.v, environ);
	relocation_carry_path(&spec->cwd, spec->env.v, environ);
	relocation_carry_path(&spec->prolog, spec->env.v, environ);
	if (spec->argv.n)
		relocation_carry_path(&spec->argv.v[0], spec->env.v, environ);
	relocation_carry_env(&spec->env, environ);
}

/* Becomes the payload, or returns an exit status. */
static int start_task(int socket)
{
	__attribute__((cleanup(task_spec_free))) struct task_spec spec = { 0 };
	struct err err = { 0 };
	int status;

	signals_reset();
	if (task_spec_receive(socket, &spec, &err) < 0) {
		err_report(STDERR_FILENO, "sjail", &err);
		return EXIT_SJAIL;
	}
	carry_paths(&spec);
	/* A task that the jail's init started has a terminal already. */
	if ((spec.flags & TASK_TAKE_TERMINAL) && tcgetpgrp(STDIN_FILENO) < 0 &&
	    (setsid() < 0 || ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0))
		complain("cannot take the terminal: %s", strerror(errno));
	if (spec.flags & TASK_BATCH)
		setpgid(0, 0);
	if (redirect_input(spec.stdio[0]) < 0 || redirect_output(&spec, socket) < 0) {
		if (spec.flags & TASK_BATCH)
			exit_as(IO_ERROR_SIGNAL);
		return 1;
	}
	close(socket);
	if (spec.failure[0] || !spec.argv.n) {
		(void)fputs(spec.failure, stderr);
		return EXIT_SJAIL;
	}
	if (chdir(spec.cwd) < 0) {
		complain("couldn't chdir to `%s': %s: going to /tmp instead", spec.cwd,
			 strerror(errno));
		if (chdir("/tmp") < 0)
			return 1;
	}
	if (spec.flags & TASK_LOGIN_ENV)
		add_login_env(&spec.env);
	add_jail_env(&spec.env);
	status = spec.prolog[0] ? run_prolog(&spec) : 0;
	if (status)
		return status;
	if (spec.flags & TASK_MAKE_TMPDIR)
		make_tmpdir(&spec.env);
	return spec.flags & TASK_EPILOG ? run_epilog(&spec) : execute(&spec);
}

int main(int argc, char **argv)
{
	unsigned long long socket;

	if (argc == 2 && text_to_uint(argv[1], INT32_MAX, &socket))
		return start_task((int)socket);
	(void)fputs("sjail-task: this program is started by sjail, in a job\n", stderr);
	return EXIT_SJAIL;
}
