/*
 * The waiter: the process that Slurm started. It stays outside, passes signals to the payload, and
 * ends as the payload did.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "base/stall_watchdog.h"
#include "base/text.h"
#include "jail/message.h"
#include "jail/supervisor/jail.h"
#include "job/early_end.h"
#include "job/enter/group.h"
#include "job/enter/log_copy.h"
#include "job/enter/step.h"
#include "job/late_text.h"
#include "job/pattern.h"
#include "job/stray_writes.h"
#include "plan/slurm_places.h"

#define JOIN_TRIES 8
#define LAST_WORD_MS 500
#define OPENED_TIMEOUT_MS 10000
#define NOTICE_MS 500 /* between looks for a notice that came with no signal */
#define FIRST_RELEASE_WITH_EPILOG_EXIT_STATUS 2311

struct waiter {
	struct step *step;
	const struct task_spec *spec;
	pid_t payload;
	int keeper;
	int inside;	/* the socket to the inside part, until that has become the payload */
	int stdio_lock; /* held until the first task has opened the files that tasks share */
	struct log_copy copies[2];
	struct group group; /* of a batch script */
};

/* Starts the inside part, which waits for its spec. */
static int join(struct waiter *waiter, struct err *err)
{
	struct step *step = waiter->step;
	auto_strv struct strv argv = { 0 };
	auto_fd int theirs = -1;
	int ends[2], kept[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return err_errno(err, "cannot start the task");
	waiter->inside = ends[0];
	kept[0] = theirs = ends[1];
	kept[1] = step->pmi_fd;
	strv_push(&argv, INSIDE_LIBEXEC "/sjail-task");
	strv_pushf(&argv, "%d", theirs);
	/* A jail ends with its last task, which may be just as this one arrives. */
	for (int i = 0; i < JOIN_TRIES; i++) {
		fd_release(&waiter->keeper);
		waiter->keeper = keeper_connect(step, err);
		if (waiter->keeper < 0)
			return -1;
		waiter->payload = jail_join(
			waiter->keeper,
			&(struct jail_task){ argv.v, kept, step->pmi_fd < 0 ? 1 : 2 }, err);
		if (waiter->payload > 0 || err->errnum != ECONNRESET)
			break;
	}
	return waiter->payload > 0 ? 0 : -1;
}

/*
 * Slurm truncates a file that tasks share before any of them starts. Here the first task does, and
 * holds the others back until it has.
 */
static void plan_truncation(struct waiter *waiter, struct task_spec *spec)
{
	const struct ticket_task *task = waiter->step->task;
	bool first = true;

	if (task->append || (!task->stdio[STDOUT_FILENO] && !task->stdio[STDERR_FILENO]))
		return;
	if (!waiter->step->ticket.script) {
		waiter->stdio_lock = nodedir_lock(&waiter->step->dirs, "stdio");
		first = mkdirat(waiter->step->dirs.step, "truncated", 0700) == 0;
		if (!first)
			fd_release(&waiter->stdio_lock);
	}
	for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
		if (task->stdio[stream] && (first || pattern_uses(task->stdio[stream], "t")))
			spec->flags |=
				stream == STDOUT_FILENO ? TASK_TRUNCATE_OUT : TASK_TRUNCATE_ERR;
}

static char *task_label(char *const *env)
{
	unsigned long long tasks = 1, rank = 0;
	int width = 1;

	text_to_uint(env_get(env, "SLURM_NTASKS"), INT32_MAX, &tasks);
	text_to_uint(env_get(env, "SLURM_PROCID"), INT32_MAX, &rank);
	for (unsigned long long highest = tasks ? tasks - 1 : 0; highest >= 10; highest /= 10)
		width++;
	return xasprintf("%*llu: ", width, rank);
}

/* It has, for both streams, unless the user named two. */
static bool slurm_has_one_file(void)
{
	struct stat out, errors;

	return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &errors) == 0 &&
	       out.st_dev == errors.st_dev && out.st_ino == errors.st_ino;
}

static void start_log_copy(struct waiter *waiter, int stream, int *fds, int64_t count)
{
	const struct step *step = waiter->step;
	struct log_copy *copy = &waiter->copies[stream - 1];
	auto_free char *label = task_label(step->slurm_env);

	if (count == 2) {
		log_copy_label(copy, take_fd(&fds[1]), take_fd(&fds[0]), label);
		return;
	}
	if (count != 1 || !step->ticket.script || (waiter->spec->flags & TASK_SITE_FILE(stream)))
		return;
	if (stream == STDERR_FILENO && step->log_socket >= 0)
		wire_send(step->log_socket, TASK_OPENED, NULL, fds, 1);
	if (stream == STDERR_FILENO || !slurm_has_one_file()) {
		log_copy_follow(copy, stream, take_fd(&fds[0]));
		log_copy_run(copy);
	}
}

static void hear_inside(struct waiter *waiter)
{
	auto_frame struct frame frame = { 0 };
	int64_t out, errors;
	struct err err;

	if (wire_receive(waiter->inside, &frame, OPENED_TIMEOUT_MS, &err) > 0) {
		out = frame_int(&frame);
		errors = frame_int(&frame);
		if (frame_done(&frame) && out >= 0 && out <= 2 && errors >= 0 && errors <= 2 &&
		    (size_t)(out + errors) == frame.fd_count) {
			start_log_copy(waiter, STDOUT_FILENO, frame.fds, out);
			start_log_copy(waiter, STDERR_FILENO, frame.fds + out, errors);
			wire_send(waiter->inside, TASK_GO, NULL, NULL, 0);
		}
	}
	stall_watchdog_stop();
	fd_release(&waiter->inside);
	fd_release(&waiter->stdio_lock);
}

/* A keeper tells of a lost mount, and says why when it ends the jail. */
static void hear_keeper(struct waiter *waiter)
{
	auto_frame struct frame frame = { 0 };
	struct err err;

	if (wire_receive(waiter->keeper, &frame, -1, &err) <= 0)
		fd_release(&waiter->keeper);
	else if (frame.type == MESSAGE_NOTICE)
		(void)fd_write_all(STDERR_FILENO, frame.body.data, frame.body.len);
	else if (frame.type == MESSAGE_ERROR && message_to_error(&frame, &err) < 0)
		err_report(STDERR_FILENO, "sjail", &err);
}

/* Returns true, with *@status, once the payload has ended. */
static bool take_signal(struct waiter *waiter, int signals, int *status)
{
	struct signalfd_siginfo info;

	if (read(signals, &info, sizeof(info)) != (ssize_t)sizeof(info))
		return false;
	if (info.ssi_signo == SIGCHLD) {
		group_check(&waiter->group);
		return waitpid(waiter->payload, status, WNOHANG) == waiter->payload;
	}
	if (info.ssi_pid != (uint32_t)getpid())
		kill(waiter->payload, (int)info.ssi_signo);
	return false;
}

static int supervise(struct waiter *waiter, struct err *err)
{
	auto_fd int signals = -1;
	sigset_t all;
	int status = 0;

	sigfillset(&all);
	signals = signalfd(-1, &all, SFD_CLOEXEC);
	for (bool ended = false; !ended;) {
		struct pollfd watched[] = {
			{ .fd = signals, .events = POLLIN },
			{ .fd = waiter->inside, .events = POLLIN },
			{ .fd = waiter->keeper, .events = POLLIN },
			{ .fd = log_copy_fd(&waiter->copies[0]), .events = POLLIN },
			{ .fd = log_copy_fd(&waiter->copies[1]), .events = POLLIN }
		};
		bool timed = log_copy_follows(&waiter->copies[0]) ||
			     log_copy_follows(&waiter->copies[1]);

		if (signals < 0 || TEMP_FAILURE_RETRY(poll(watched, ARRAY_LEN(watched),
							   timed ? NOTICE_MS : -1)) < 0)
			return err_errno(err, "cannot wait for the task");
		/* First, so that a notice comes before what its signal makes the payload say. */
		for (size_t i = 0; i < ARRAY_LEN(waiter->copies); i++)
			log_copy_run(&waiter->copies[i]);
		if (watched[1].revents)
			hear_inside(waiter);
		if (watched[2].revents)
			hear_keeper(waiter);
		if (watched[0].revents)
			ended = take_signal(waiter, signals, &status);
	}
	return status;
}

/* Under --pty this process leads a session. The payload is to lead one on that terminal instead. */
static bool give_up_terminal(void)
{
	const struct timespec now = { 0, 0 };
	sigset_t hangup;

	if (getsid(0) != getpid() || ioctl(STDIN_FILENO, TIOCNOTTY) < 0)
		return false;
	sigemptyset(&hangup);
	sigaddset(&hangup, SIGHUP);
	sigaddset(&hangup, SIGCONT);
	while (sigtimedwait(&hangup, NULL, &now) > 0)
		continue;
	return true;
}

/*
 * Each signal must reach the payload once. proctrack/cgroup and `scancel --batch` signal only this
 * process, which passes it on. proctrack/linuxproc signals every descendant, except those named
 * like slurmstepd; `scancel --full` signals the task's process group. So this process takes that
 * name, and leaves the group to the payload, or to a batch script's sentry.
 */
static int step_aside(struct waiter *waiter, struct err *err)
{
	prctl(PR_SET_NAME, "slurmstepd");
	if (waiter->step->ticket.script && group_watch(&waiter->group, waiter->payload) < 0)
		return err_errno(err, "cannot start the job's script");
	setpgid(0, getpgid(getppid()));
	return 0;
}

/* The job's limits, which the user chose, are for the payload, and not for what builds its jail. */
static void hand_on_limits(struct task_spec *spec)
{
	static const unsigned int lifted = 1U << RLIMIT_AS | 1U << RLIMIT_CPU | 1U << RLIMIT_DATA |
					   1U << RLIMIT_FSIZE | 1U << RLIMIT_NOFILE |
					   1U << RLIMIT_NPROC;

	for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
		struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

		getrlimit((__rlimit_resource_t)resource, &limit);
		spec->limits[resource] = limit.rlim_cur;
		limit.rlim_cur = limit.rlim_max;
		if (lifted >> resource & 1)
			setrlimit((__rlimit_resource_t)resource, &limit);
	}
}

static void waiter_free(struct waiter *waiter)
{
	group_release(&waiter->group);
	for (size_t i = 0; i < ARRAY_LEN(waiter->copies); i++)
		log_copy_finish(&waiter->copies[i]);
	fd_release(&waiter->inside);
	fd_release(&waiter->stdio_lock);
	fd_release(&waiter->keeper);
}

#define WAITER_INIT(step_)                                                                 \
	{                                                                                  \
		.step = (step_), .keeper = -1, .inside = -1, .stdio_lock = -1, .copies = { \
			LOG_COPY_NONE,                                                     \
			LOG_COPY_NONE                                                      \
		}                                                                          \
	}

static int run(struct waiter *waiter, const struct task_spec *spec, struct err *err)
{
	bool cut_off;
	int status;

	waiter->spec = spec;
	if (join(waiter, err) < 0 || step_aside(waiter, err) < 0)
		return -1;
	fd_release(&waiter->step->pmi_fd);
	/* If this fails, the inside part has ended or soon will, and its status says why. */
	if (task_spec_send(waiter->inside, spec) < 0)
		fd_release(&waiter->inside);
	status = supervise(waiter, err);
	/* The end of the jail can reach the task before the keeper's reason does. */
	cut_off = status == SIGKILL || status == W_EXITCODE(EXIT_SJAIL, 0);
	while (waiter->keeper >= 0 &&
	       fd_wait(waiter->keeper, POLLIN, cut_off ? LAST_WORD_MS : 0) > 0)
		hear_keeper(waiter);
	return status;
}

static void run_epilog(struct step *step, const struct task_spec *task)
{
	__attribute__((cleanup(waiter_free))) struct waiter waiter = WAITER_INIT(step);
	__attribute__((cleanup(task_spec_free))) struct task_spec spec = { 0 };
	struct err err;

	strv_push(&spec.argv, step->task->epilog);
	strv_extend(&spec.env, task->env.v);
	env_set(&spec.env, "SLURM_SCRIPT_CONTEXT", "epilog_task");
	memcpy(spec.limits, task->limits, sizeof(spec.limits));
	spec.flags = TASK_EPILOG;
	if (step->ticket.release < FIRST_RELEASE_WITH_EPILOG_EXIT_STATUS)
		spec.flags |= TASK_TELL_WAIT_STATUS;
	spec.cwd = xstrdup(task->cwd);
	spec.stdio[STDIN_FILENO] = xstrdup("/dev/null");
	spec.stdio[STDOUT_FILENO] = xstrdup("/dev/null");
	if (run(&waiter, &spec, &err) < 0)
		err_report(STDERR_FILENO, "sjail: --task-epilog", &err);
}

static void explain_failure(const struct step *step)
{
	if (step->ticket.script && !step->ticket.quiet)
		(void)dprintf(STDERR_FILENO, "sjail: %s\n", step->summary);
	if (step->cut_off.cause[0])
		err_report(STDERR_FILENO, "sjail", &step->cut_off);
}

static void name_stray_writes(const struct step *step, struct timespec since)
{
	auto_buf struct buf text = { 0 };

	stray_writes_report_job(&text, &step->policy, since);
	(void)fd_write_all(STDERR_FILENO, text.data, text.len);
}

/* The plugin points slurmstepd at the user's own log, and then only an Epilog can add more. */
static bool plugin_settles_logs(const struct waiter *waiter)
{
	const struct step *step = waiter->step;
	struct stat st;

	return step->log_socket >= 0 && fstat(waiter->copies[STDERR_FILENO - 1].to, &st) == 0 &&
	       S_ISREG(st.st_mode) && st.st_uid == getuid() &&
	       !(st.st_mode & (S_ISUID | S_ISGID)) && !slurm_writes_after_task(&step->policy);
}

/* The copies end first, so that nothing is copied both here and later. */
static void hand_on_logs(struct waiter *waiter, const char *job)
{
	int socket = plugin_settles_logs(waiter) ? waiter->step->log_socket : -1;

	for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
		struct log_copy *copy = &waiter->copies[stream - 1];
		auto_fd int log = log_copy_follows(copy) ? fcntl(copy->to, F_DUPFD_CLOEXEC, 0) : -1;

		log_copy_finish(copy);
		if (log >= 0)
			late_text_expect(
				&waiter->step->policy, job,
				&(struct late_text){ stream, waiter->spec->stdio[stream], log },
				socket);
	}
}

int waiter_run(struct step *step, struct err *err)
{
	__attribute__((cleanup(waiter_free))) struct waiter waiter = WAITER_INIT(step);
	__attribute__((cleanup(task_spec_free))) struct task_spec spec = { 0 };
	const char *job = env_get(step->slurm_env, "SLURM_JOB_ID");
	struct timespec started = { 0 };
	int status;

	clock_gettime(CLOCK_REALTIME_COARSE, &started);
	hand_on_limits(&spec);
	if (task_spec_fill(&spec, step, err) < 0)
		return -1;
	if (give_up_terminal())
		spec.flags |= TASK_TAKE_TERMINAL;
	if (step->ticket.script)
		spec.flags |= TASK_BATCH;
	if (step->ticket.script && env_get(step->slurm_env, "SLURM_RESTART_COUNT"))
		late_text_cancel(&step->policy);
	plan_truncation(&waiter, &spec);
	status = run(&waiter, &spec, err);
	if (status > 0 && WIFEXITED(status) && !step->plugin_missing && step->summary)
		explain_failure(step);
	if (status >= 0 && step->task->epilog && !step->plugin_missing)
		run_epilog(step, &spec);
	if (status >= 0 && step->ticket.script && !step->ticket.quiet)
		name_stray_writes(step, started);
	/* With that status and no file, the job would seem never to have run. */
	if (step->ticket.script && !(WIFSIGNALED(status) && WTERMSIG(status) == EARLY_END_SIGNAL))
		hand_on_logs(&waiter, job);
	return status;
}
