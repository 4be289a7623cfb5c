/* sjail-node-ssh is the jail's ssh: a step for a node of the job, and the real ssh for the rest. */
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "inside/node_step.h"
#include "inside/ssh/ssh.h"

/* The next ssh on PATH, or the system's, in whose place this program is. */
static char *find_real_ssh(const char *called_as)
{
	auto_free char *own_bin = node_step_runtime_path("bin");
	auto_free char *own = path_join(own_bin, "ssh");
	auto_strv struct strv dirs = { 0 };
	struct stat self, st;

	if ((!strchr(called_as, '/') || streq(called_as, own)) && stat(own, &self) == 0)
		strv_split(&dirs, getenv("PATH"), ":");
	strv_each(dir, &dirs) {
		auto_free char *path = path_join(*dir, "ssh");

		if (streq(path, own) || stat(path, &st) < 0 || !S_ISREG(st.st_mode) ||
		    access(path, X_OK) < 0)
			continue;
		if (st.st_dev == self.st_dev && st.st_ino == self.st_ino)
			break;
		return take_ptr(&path);
	}
	return node_step_runtime_path("ssh");
}

static int run_real_ssh(char **argv, struct err *err)
{
	auto_free char *path = find_real_ssh(argv[0]);

	execv(path, argv);
	return err_errno(err, "cannot run %s", path);
}

static int check_call(const struct ssh_call *call, struct err *err)
{
	const struct passwd *self = getpwuid(getuid());

	if (call->user && !(self && streq(call->user, self->pw_name))) {
		err_set(err, "%s@%s is refused: on a node of the job, ssh starts a step as you",
			call->user, call->host);
		return err_remedy(err, "leave the user's name out");
	}
	if (call->unsupported) {
		err_set(err, "%s is refused: on a node of the job, ssh only runs a command",
			call->unsupported);
		return err_remedy(err,
				  "leave it out; a job's nodes reach each other's ports directly");
	}
	if (call->subsystem && !(call->command && streq(call->command, "sftp")))
		return err_set(err, "the only subsystem on a node of the job is sftp");
	return 0;
}

static int run_step(const struct ssh_call *call, const char *job, const char *node, struct err *err)
{
	bool wanted = call->wants_terminal || (!call->command && !call->no_terminal);
	bool terminal = wanted && !call->no_stdin && isatty(STDIN_FILENO);
	auto_strv struct strv argv = { 0 };
	auto_strv struct strv env = { 0 };
	pid_t child;

	if (check_call(call, err) < 0)
		return -1;
	if (wanted && !terminal)
		(void)fputs(
			"Pseudo-terminal will not be allocated because stdin is not a terminal.\n",
			stderr);
	node_step_env(&env);
	node_step_srun(&argv, job, "ssh", "1");
	strv_pushf(&argv, "--nodelist=%s", node);
	if (terminal)
		strv_push(&argv, "--pty");
	strv_take(&argv, node_step_runtime_path(SESSION_PROGRAM));
	strv_push(&argv, terminal ? "terminal" : call->subsystem ? "sftp" : "streams");
	/* The "=" keeps an empty command, and srun's ":", from meaning anything else. */
	strv_pushf(&argv, "%s%s", call->command ? "=" : "-", call->command ? call->command : "");
	/* srun narrows this to the step's node, and launchers go on from there to others. */
	strv_pushf(&argv, "SLURM_JOB_NODELIST=%s", getenv("SLURM_JOB_NODELIST"));
	strv_extend(&argv, call->env.v);
	if (terminal) {
		execve(argv.v[0], argv.v, strv_array(&env));
		return err_errno(err, "cannot run %s", argv.v[0]);
	}
	child = call->background ? fork() : 0;
	if (child)
		return child < 0 ? err_errno(err, "cannot go to the background") : 0;
	return ssh_relay(&argv, &env, call->no_stdin, err);
}

int main(int argc, char **argv)
{
	const char *job = getenv("SLURM_JOB_ID"), *nodelist = getenv("SLURM_JOB_NODELIST");
	__attribute__((cleanup(ssh_call_free))) struct ssh_call call = { 0 };
	auto_free char *node = NULL;
	struct err err = { 0 };
	int status;

	if (argc < 1 || fd_fill_stdio() < 0)
		return EXIT_SSH;
	ssh_call_parse(&call, argc, argv);
	if (job && nodelist && !call.for_real_ssh)
		node = ssh_find_node(call.host, nodelist);
	status = node ? run_step(&call, job, node, &err) : run_real_ssh(argv, &err);
	if (status >= 0)
		return status;
	err_report(STDERR_FILENO, "ssh: sjail", &err);
	return EXIT_SSH;
}
