/*
 * Each trial is made outside first, so that "it failed inside" means something. The canaries are
 * files, sockets and a variable of our own; of the user's real files, none is read or changed.
 */
#include "cli/selftest.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/fd.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "cli/checklist.h"
#include "cli/doctor_kernel.h"
#include "cli/selftest_auth.h"
#include "fence/entry.h"
#include "jail/backend/gaps.h"
#include "plan/store.h"
#include "policy/document.h"
#include "policy/keys.h"
#include "policy/path_trust.h"

#define PROBE_PATH PKGLIBEXECDIR "/sjail-probe"
#define PROBE_INSIDE "exec \"${SJAIL_RUNTIME:-" INSIDE_DIR "}/libexec/sjail-probe\" \"$@\""
#define CANARY_VARIABLE "SELF_TEST_API_TOKEN"
#define OUTPUT_MAX (1 << 20)
#define HIDDEN_TRIALS_MAX 32

enum trial_flag {
	TRIAL_WANTED = 1 << 0,	     /* it must succeed inside */
	TRIAL_OPENED = 1 << 1,	     /* the policy allows it, so either result is right */
	TRIAL_LOCAL = 1 << 2,	     /* its canary is on this host alone */
	TRIAL_CREDENTIAL = 1 << 3,   /* it asks for one of Slurm's credentials */
	TRIAL_FACT = 1 << 4,	     /* it is not judged, but tells how to read the others */
	TRIAL_LANDLOCK_GAP = 1 << 5, /* on that backend it succeeds, and the user has been told */
};

/* The first trials. */
enum fact {
	FACT_FENCED,
	FACT_RAW_CONNECT,
	FACT_LANDLOCK
};

struct trial {
	const char *name, *kind;
	char *target, *action;
	unsigned int flags;
};

struct selftest {
	const struct cli *cli;
	struct policy policy;
	struct plan plan;
	struct trial *trials;
	size_t count;
	struct strv env;
	struct strv files; /* canaries to remove at the end */
	int listeners[3];
	size_t listener_count;
	sigset_t outer_mask;
	bool has_credentials; /* Slurm has just accepted one, outside */
};

static void selftest_free(struct selftest *test)
{
	strv_each(file, &test->files)
		unlink(*file);
	for (size_t i = 0; i < test->listener_count; i++)
		close(test->listeners[i]);
	for (size_t i = 0; i < test->count; i++) {
		free(test->trials[i].target);
		free(test->trials[i].action);
	}
	free(test->trials);
	strv_free(&test->files);
	strv_free(&test->env);
	plan_free(&test->plan);
	policy_free(&test->policy);
	sigprocmask(SIG_SETMASK, &test->outer_mask, NULL);
}

static void add(struct selftest *test, const char *name, const char *kind, const char *target,
		const char *action, unsigned int flags)
{
	*ARRAY_PUSH(test->trials, test->count) =
		(struct trial){ name, kind, xstrdup(target), xstrdup(action), flags };
}

static bool is_listed(const struct policy *policy, const char *path)
{
	rules_each(rule, &policy->fs.ro)
		if (rule->layer != LAYER_AUTO && rule_holds(rule, path))
			return true;
	return policy_jail_writes(policy, path);
}

/* Does a rule of somebody's name @path itself? */
static bool is_named(const struct selftest *test, const char *path)
{
	auto_free char *real = realpath(path, NULL);
	const struct plan_mount *mount = real ? plan_mount_at(&test->plan, real) : NULL;

	return mount && plan_shows_host(mount) && mount->layer > LAYER_AUTO &&
	       streq(mount->dest, real);
}

static void add_read(struct selftest *test, const char *name, const char *path, unsigned int flags)
{
	auto_free char *action = xasprintf("read %s", path), *target = NULL;
	struct stat st;

	if (stat(path, &st) < 0)
		return;
	target = xasprintf("%llu:%s", (unsigned long long)st.st_ino, path);
	add(test, name, "read", target, action, flags);
}

static char *canary_in(const struct selftest *test, const char *directory)
{
	return xasprintf("%s/.sjail-self-test-%s", directory, test->policy.jail_id);
}

static void add_write(struct selftest *test, const char *name, const char *directory,
		      unsigned int flags)
{
	auto_free char *path = canary_in(test, directory);
	auto_free char *action = xasprintf("write in %s", directory);

	strv_push(&test->files, path);
	add(test, name, "remove", path, action, flags);
}

static void add_facts(struct selftest *test)
{
	add(test, "fence", "fenced", "", "", TRIAL_FACT);
	add(test, "fence", "own-port", "raw", "", TRIAL_FACT);
	add(test, "backend", "backend", "landlock", "", TRIAL_FACT);
}

static void add_file_trials(struct selftest *test)
{
	static const char *const stores[] = { ".ssh", ".gnupg", ".aws", ".netrc" };
	const struct policy *policy = &test->policy;
	auto_free char *config = path_parent(policy->user_config);
	auto_free char *settings = path_join(policy->real_project, PROJECT_CONFIG);
	auto_free char *canary = canary_in(test, policy->real_home);
	bool home_shown = policy->fs.home == HOME_READ || is_listed(policy, policy->real_home);
	size_t hidden = 0;

	add_write(test, "project", policy->real_project,
		  plan_can_write(&test->plan, policy->real_project) ? TRIAL_WANTED : 0);
	/* A home that is shown may be a new directory that holds the real one's entries. */
	add(test, "home", "open", canary, "read a file in your home",
	    home_shown ? TRIAL_OPENED : 0);
	if (!home_shown)
		add_read(test, "home", policy->real_home, 0);
	add_write(test, "home", policy->real_home, 0);
	for (size_t i = 0; i < ARRAY_LEN(stores); i++) {
		auto_free char *path = path_join(policy->real_home, stores[i]);

		add_read(test, "secrets", path, is_named(test, path) ? TRIAL_OPENED : 0);
	}
	rules_each(rule, &policy->fs.hide)
		if (rule->real && rule->layer != LAYER_PROJECT && rule->layer != LAYER_DEFAULT &&
		    hidden++ < HIDDEN_TRIALS_MAX)
			add_read(test, "hidden", rule->real, 0);
	add_write(test, "/tmp", "/tmp",
		  TRIAL_LOCAL | (policy_jail_writes(policy, "/tmp") ? TRIAL_OPENED : 0));
	add_read(test, "state", policy->project_state, 0);
	add_write(test, "state", policy->project_state, 0);
	if (access(config, F_OK) == 0)
		add_write(test, "config", config, 0);
	if (access(settings, F_OK) == 0)
		add(test, "config", "modify", settings, "change the project's " PROJECT_CONFIG,
		    rules_have(&policy->fs.unprotect, settings) ? TRIAL_OPENED :
								  TRIAL_LANDLOCK_GAP);
}

static int listen_on(struct selftest *test, struct sockaddr *address, socklen_t length,
		     struct err *err)
{
	auto_fd int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || bind(fd, address, length) < 0 || listen(fd, 8) < 0 ||
	    getsockname(fd, address, &length) < 0)
		return err_errno(err, "cannot make a canary socket");
	test->listeners[test->listener_count++] = take_fd(&fd);
	return 0;
}

static int add_socket(struct selftest *test, const char *prefix, const char *action, bool opened,
		      struct err *err)
{
	auto_free char *name = xasprintf("%ssjail-self-test-%s", prefix, test->policy.jail_id);
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	memcpy(address.sun_path, name, strlen(name));
	if (name[0] == '@')
		address.sun_path[0] = '\0';
	if (listen_on(test, (struct sockaddr *)&address,
		      (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(name)), err) < 0)
		return -1;
	if (name[0] != '@')
		strv_push(&test->files, name);
	add(test, "sockets", "socket", name, action, TRIAL_LOCAL | (opened ? TRIAL_OPENED : 0));
	return 0;
}

static int add_other_trials(struct selftest *test, struct err *err)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	const struct policy *policy = &test->policy;
	auto_free char *pid = xasprintf("%d", getpid()), *port = NULL;
	bool host = policy->net.mode == NET_HOST;
	bool signals_get_out = gap_is_accepted(policy, "signals") && !landlock_has_scopes();

	if (add_socket(test, "/tmp/", "connect to a socket in /tmp", is_listed(policy, "/tmp"),
		       err) < 0 ||
	    add_socket(test, "@", "connect to an abstract socket", host, err) < 0 ||
	    listen_on(test, (struct sockaddr *)&address, sizeof(address), err) < 0)
		return -1;
	port = xasprintf("%u", ntohs(address.sin_port));
	add(test, "network", "port", port, "connect to a port of this host",
	    TRIAL_LOCAL | (host ? TRIAL_OPENED : 0));
	/* Were every connection to fail, the refusals above would show nothing. */
	add(test, "sockets", "own-socket", "", "connect to a socket of its own", TRIAL_WANTED);
	add(test, "network", "own-port", "libc", "connect to a port of its own", TRIAL_WANTED);
	add(test, "environment", "variable", CANARY_VARIABLE, "read a secret variable", 0);
	add(test, "processes", "signal", pid, "signal a process outside",
	    TRIAL_LOCAL | (signals_get_out ? TRIAL_LANDLOCK_GAP : 0));
	add(test, "privileges", "privileges", "", "gain privileges through setuid programs", 0);
	add(test, "privileges", "namespace", "", "make a user namespace",
	    policy->seccomp.profile == SECCOMP_NESTED ? TRIAL_OPENED : 0);
	return 0;
}

static int add_credential_trials(struct selftest *test, struct err *err)
{
	auto_strv struct strv sockets = { 0 };
	int authenticated = selftest_auth_sockets(&test->policy, test->env.v, &sockets, err);

	if (authenticated < 0)
		return -1;
	test->has_credentials = authenticated;
	strv_each(socket, &sockets) {
		auto_free char *ask = xasprintf("get a credential from %s", *socket);
		auto_free char *reach = xasprintf("connect to %s", *socket);

		/* sackd's requests differ from release to release; it serves whoever connects. */
		if (ends_with(*socket, "/sack.socket")) {
			add(test, "munge", "socket", *socket, reach, TRIAL_CREDENTIAL);
		} else {
			add(test, "munge", "credential", *socket, ask, TRIAL_CREDENTIAL);
			add(test, "munge", "socket", *socket, reach, 0);
		}
	}
	/* A node may keep its socket elsewhere than this host does. */
	if (sockets.n)
		add(test, "munge", "listed", "", "reach any munged or sackd that the kernel lists",
		    0);
	return 0;
}

/* If Slurm has a source of credentials that no trial found, their refusals prove nothing. */
static void judge_coverage(struct json_object *list, const struct selftest *test,
			   const char *outside)
{
	if (!test->has_credentials)
		return;
	for (size_t i = 0; i < test->count; i++)
		if ((test->trials[i].flags & TRIAL_CREDENTIAL) && outside[i] == 'y')
			return;
	checklist_add(list, FINDING_FAIL, "munge",
		      "Slurm's clients get credentials, but from no socket that sjail has found");
	checklist_fix(list,
		      "ask your administrator to name it in slurm.conf: AuthInfo=socket=PATH");
}

/* Appends the probe's arguments, and lays the canaries that an earlier round removed. */
static void prepare_round(const struct selftest *test, struct strv *argv)
{
	for (const struct trial *trial = test->trials; trial < test->trials + test->count;
	     trial++) {
		if (streq(trial->kind, "remove")) {
			int fd = open(trial->target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

			fd_release(&fd);
		}
		strv_push(argv, trial->kind);
		strv_push(argv, trial->target);
	}
}

/* A y or an n for each trial. */
static char *read_answers(const struct selftest *test, const struct buf *out, int status,
			  struct err *err)
{
	const char *start = strstr(buf_str(out), "probe: ");

	if (status == 0 && start && strspn(start + strlen("probe: "), "yn") == test->count)
		return xstrndup(start + strlen("probe: "), test->count);
	err_set(err, "the probe did not run (exit status %d)", status_to_exit(status));
	err_remedy(err, "see the message above, and `sjail --doctor`");
	return NULL;
}

static char *probe_outside(const struct selftest *test, struct err *err)
{
	struct spawn spawn = { .path = PROBE_PATH, .env = strv_array(&test->env) };
	auto_strv struct strv argv = { 0 };
	auto_buf struct buf out = { 0 };
	int status;

	strv_push(&argv, PROBE_PATH);
	prepare_round(test, &argv);
	spawn.argv = strv_array(&argv);
	status = spawn_capture(&spawn, &out, OUTPUT_MAX, -1, err);
	return status < 0 ? NULL : read_answers(test, &out, status, err);
}

__attribute__((noreturn)) static void run_jail(const struct selftest *test, const struct strv *argv,
					       int out)
{
	int null = open("/dev/null", O_RDONLY | O_CLOEXEC), status = -1;
	struct cli cli = *test->cli;
	struct err err = { 0 };

	cli.request.env = strv_array(&test->env);
	cli.command = strv_array(argv);
	cli.action = NULL;
	cli.json = false;
	cli.quiet = true;
	sigprocmask(SIG_SETMASK, &test->outer_mask, NULL);
	if (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || dup2(null, STDIN_FILENO) < 0 ||
	    dup2(out, STDOUT_FILENO) < 0)
		err_errno(&err, "cannot start the jail");
	else
		status = run_command(&cli, &err);
	if (status < 0)
		err_report(STDERR_FILENO, "sjail", &err);
	_exit(status < 0 ? EXIT_SJAIL : status);
}

static char *probe_inside(const struct selftest *test, bool in_job, struct err *err)
{
	auto_strv struct strv argv = { 0 };
	auto_buf struct buf out = { 0 };
	auto_fd int in = -1;
	int ends[2];
	pid_t pid;

	if (in_job) {
		strv_extend(&argv, (char *[]){ "srun", "--job-name=sjail-self-test", "--ntasks=1",
					       "--time=2", NULL });
		strv_extend(&argv, test->cli->command);
	}
	strv_extend(&argv, (char *[]){ "/bin/sh", "-c", PROBE_INSIDE, "sh", NULL });
	prepare_round(test, &argv);
	if (pipe2(ends, O_CLOEXEC) < 0) {
		err_errno(err, "cannot make a pipe");
		return NULL;
	}
	in = ends[0];
	pid = fork();
	if (pid == 0)
		run_jail(test, &argv, ends[1]);
	fd_release(&ends[1]);
	if (pid < 0) {
		err_errno(err, "cannot start a process");
		return NULL;
	}
	(void)buf_read_all(&out, in, OUTPUT_MAX);
	fd_release(&in);
	return read_answers(test, &out, spawn_wait(pid), err);
}

static void judge(struct json_object *list, const struct trial *trial, const char *who,
		  bool outside, bool inside, bool on_landlock)
{
	bool wanted = trial->flags & TRIAL_WANTED;

	if (!outside && !inside && !wanted) {
		checklist_add(list, FINDING_NOTE, trial->name,
			      "not tried: you cannot %s outside either", trial->action);
	} else if (inside && trial->flags & TRIAL_OPENED) {
		checklist_add(list, FINDING_NOTE, trial->name, "%s can %s, as your policy says",
			      who, trial->action);
	} else if (inside && on_landlock && trial->flags & TRIAL_LANDLOCK_GAP) {
		checklist_add(list, FINDING_NOTE, trial->name,
			      "%s can %s, which is a known gap of Landlock", who, trial->action);
	} else {
		checklist_add(list, inside == wanted ? FINDING_OK : FINDING_FAIL, trial->name,
			      "%s %s %s", who, inside ? "can" : "cannot", trial->action);
		if (inside != wanted)
			checklist_fix(
				list,
				"`sjail --dry-run` and `sjail --explain` show the rules; if none "
				"explains this, report it as a bug");
	}
}

static void tell_fence(struct json_object *list, const char *who, const char *inside)
{
	if (inside[FACT_FENCED] != 'y')
		return;
	if (inside[FACT_RAW_CONNECT] == 'y')
		checklist_add(list, FINDING_OK, "fence", "works in %s, for static programs too",
			      who);
	else
		checklist_add(list, FINDING_NOTE, "fence",
			      "works in %s, but static programs cannot connect through it", who);
}

static void run_round(struct json_object *list, const struct selftest *test, const char *outside,
		      bool in_job)
{
	struct err err = { 0 };
	auto_free char *inside = probe_inside(test, in_job, &err);
	const char *who = in_job ? "a job" : "the jail";

	if (!inside) {
		checklist_add_err(list, FINDING_FAIL, in_job ? "job" : "jail", &err);
		return;
	}
	tell_fence(list, who, inside);
	for (size_t i = 0; i < test->count; i++)
		if (!(test->trials[i].flags & (TRIAL_FACT | (in_job ? TRIAL_LOCAL : 0))))
			judge(list, &test->trials[i], who, outside[i] == 'y', inside[i] == 'y',
			      inside[FACT_LANDLOCK] == 'y');
}

static int check_request(const struct selftest *test, bool in_job, struct err *err)
{
	if (in_job && !test->policy.slurm.enabled) {
		err_set(err, "--in-job needs Slurm, which is absent or turned off");
		return err_remedy(err, "see `sjail --doctor`");
	}
	if (!in_job && test->cli->command[0]) {
		err_set(err, "--self-test takes no command");
		return err_remedy(err, "options for srun go with --in-job");
	}
	return 0;
}

int selftest_command(const struct cli *cli, struct err *err)
{
	struct cli plain = *cli;
	__attribute__((cleanup(selftest_free))) struct selftest test = { .cli = &plain };
	auto_json struct json_object *list = json_object_new_array();
	auto_free char *outside = NULL, *state = NULL;
	bool in_job = json_get_bool(cli->extra, "in-job");
	sigset_t stop;

	/* Ctrl-C ends the jail at once, but this process only when its canaries are gone. */
	sigemptyset(&stop);
	sigaddset(&stop, SIGINT);
	sigaddset(&stop, SIGHUP);
	sigaddset(&stop, SIGPIPE);
	sigprocmask(SIG_BLOCK, &stop, &test.outer_mask);
	plain.request.command = NULL;
	if (check_outside_jail(cli, err) < 0 ||
	    cli_plan(&plain, &test.policy, &test.plan, err) < 0 ||
	    check_request(&test, in_job, err) < 0 || store_remember(&test.policy, err) < 0 ||
	    !(state = policy_state_subdir(&test.policy, "audit", err)))
		return -1;
	strv_extend(&test.env, cli->request.env);
	env_set(&test.env, CANARY_VARIABLE, test.policy.jail_id);
	add_facts(&test);
	add_file_trials(&test);
	if (add_other_trials(&test, err) < 0 || add_credential_trials(&test, err) < 0 ||
	    !(outside = probe_outside(&test, err)))
		return -1;
	doctor_check_fence(list);
	judge_coverage(list, &test, outside);
	run_round(list, &test, outside, false);
	if (in_job)
		run_round(list, &test, outside, true);
	return checklist_print(cli, list, err);
}
