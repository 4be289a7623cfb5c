#include "chaperon/call/client.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "chaperon/call/record.h"
#include "chaperon/call/wrap.h"
#include "chaperon/wrapper/contract.h"
#include "chaperon/wrapper/exec_once.h"
#include "policy/clients.h"
#include "policy/helper_env.h"
#include "shims/protocol.h"

#define GRACE_MS 5000	       /* between SIGTERM and SIGKILL, once the shim is gone */
#define BACKLOG_MAX (1U << 20) /* filtered output that waits for a slow reader */
#define CAPTURE_MAX (512U << 20)
#define MARK_BYTES 12

enum {
	OUT,
	ERRORS,
	ASIDE, /* a wrapper's stdout, when the client's is to be filtered */
	STREAM_COUNT
};

struct stream {
	int from, to; /* @to is -1 when the output is captured */
	void (*filter)(struct buf *in, struct buf *out, bool last, void *context);
	struct buf in, out;
	size_t written;
};

struct run {
	struct request *request;
	const struct client_call *call;
	struct client_extras *extras;
	struct stream streams[STREAM_COUNT];
	char *mark;   /* in ASIDE, where the client began to write; NULL once it has come */
	int children; /* a signalfd */
	int status;
	bool reader_gone;
};

void client_call_free(struct client_call *call)
{
	strv_free(&call->args);
	strv_free(&call->env);
}

void client_env(struct strv *env, const struct request *request, const struct client_call *call)
{
	const char *job = env_get(call->env.v, "SLURM_JOB_ID"), *own = getenv("SLURM_JOB_ID");
	const char *manager = getenv("SLURM_STEPMGR");

	helper_env_make(env, request->policy, environ);
	/* The node that manages the steps of this job knows no other job. */
	if (manager && job && own && streq(job, own))
		env_set(env, "SLURM_STEPMGR", manager);
	strv_each(entry, &call->env)
		env_put(env, *entry);
}

/*
 * The jail's own limits bind the jail, and a job's jail applies them anew. On the client they would
 * count the user's processes outside too, and Slurm would carry them from a login node into jobs.
 */
static bool is_jails_limit(const struct policy *policy, int resource, rlim_t value)
{
	const int64_t caps[][2] = { { policy->limits.processes, policy->limits.memory_mb },
				    { policy->limits.login.processes,
				      policy->limits.login.memory_mb } };

	for (size_t i = 0; i < ARRAY_LEN(caps); i++)
		if ((resource == RLIMIT_NPROC && caps[i][0] > 0 && value == (rlim_t)caps[i][0]) ||
		    (resource == RLIMIT_DATA && caps[i][1] > 0 &&
		     value == (rlim_t)caps[i][1] << 20))
			return true;
	return false;
}

static void take_on_limits(const struct request *request)
{
	umask(request->umask);
	for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
		struct rlimit limit;

		if (getrlimit((__rlimit_resource_t)resource, &limit) < 0 ||
		    limit.rlim_cur == request->limits[resource] ||
		    is_jails_limit(request->policy, resource, request->limits[resource]))
			continue;
		limit.rlim_cur = request->limits[resource] < limit.rlim_max ?
					 request->limits[resource] :
					 limit.rlim_max;
		setrlimit((__rlimit_resource_t)resource, &limit);
	}
}

static int prepare(const struct spawn *spawn, struct err *err)
{
	const struct run *run = spawn->context;

	/* Not SIGTERM: that is how the client is ended. */
	for (int number = 1; number < SIGTERM; number++)
		if (run->request->ignored >> number & 1)
			(void)signal(number, SIG_IGN);
	if (run->extras->as_shim)
		take_on_limits(run->request);
	/* A wrapper has to start programs; sjail-unwrap then does this for the client. */
	if (!run->extras->forbid_exec || run->request->wrapped)
		return 0;
	return exec_once(spawn->path, spawn->argv, spawn->env, err);
}

static void keep_all(struct buf *in, struct buf *out, bool last, void *context)
{
	(void)last;
	(void)context;
	buf_add(out, in->data, in->len);
	buf_consume(in, in->len);
}

/* Returns the client's end of the stream, in *@owned too if the caller must close it. */
static int open_stream(struct stream *stream, int *owned)
{
	int ends[2];

	if (!stream->filter)
		return stream->to;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	stream->from = ends[0];
	return *owned = ends[1];
}

static char *choose_program(const struct run *run, struct err *err)
{
	const struct policy *policy = run->request->policy;
	const char *name = run->call->name;
	auto_free char *path = run->streams[OUT].to < 0 ? clients_real_path(policy, name) :
							  clients_path(policy, name);

	if (!path_within(path, CLIENTS_NOWHERE))
		return take_ptr(&path);
	err_set(err, "this host has no %s that sjail may run", name);
	err_remedy(err, "ask your administrator to install it, or to set slurm.bindir");
	return NULL;
}

/* Gives a wrapper a stdout of its own, so that a filter of queries sees only the client's. */
static int open_aside(struct run *run, int *fds, int *owned)
{
	if (!run->request->wrapped || !run->streams[OUT].filter || run->call->extras)
		return 0;
	run->streams[ASIDE].filter = keep_all;
	run->mark = text_random_hex(MARK_BYTES);
	fds[UNWRAP_ANSWER_FD] = fds[STDOUT_FILENO];
	return fds[STDOUT_FILENO] = open_stream(&run->streams[ASIDE], owned);
}

static void build_command(const struct run *run, const int *fds, struct strv *argv,
			  struct strv *env)
{
	const struct wrap_pipes pipes = { run->mark, fds[STDOUT_FILENO], fds[UNWRAP_ANSWER_FD] };

	strv_push(argv, run->call->name);
	client_env(env, run->request, run->call);
	if (run->request->wrapped)
		wrap_call(run->call, &pipes, argv, env);
	else
		strv_extend(argv, run->call->args.v);
	if (run->extras->preload) {
		const char *others = env_get(env->v, "LD_PRELOAD");
		auto_free char *list = xasprintf("%s%s%s", others ? others : "", others ? ":" : "",
						 run->extras->preload);

		env_set(env, "LD_PRELOAD", list);
	}
}

static int start(struct run *run, struct err *err)
{
	const struct client_call *call = run->call;
	struct request *request = run->request;
	auto_free char *path = choose_program(run, err);
	auto_strv struct strv argv = { 0 }, env = { 0 };
	auto_fd int out = -1, errors = -1, aside = -1;
	int input = call->pass_stdin ? request->stdio[STDIN_FILENO] : -1;
	int fds[] = { run->extras->input >= 0 ? run->extras->input : input,
		      open_stream(&run->streams[OUT], &out),
		      open_stream(&run->streams[ERRORS], &errors),
		      run->extras->fd3, [UNWRAP_ANSWER_FD] = -1 };
	sigset_t child;

	if (!path)
		return -1;
	request->wrapped = clients_is_wrapper(path);
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child, NULL);
	run->children = signalfd(-1, &child, SFD_CLOEXEC);
	if (run->children < 0 || fds[STDOUT_FILENO] < 0 || fds[STDERR_FILENO] < 0 ||
	    open_aside(run, fds, &aside) < 0)
		return err_errno(err, "cannot run %s", call->name);
	build_command(run, fds, &argv, &env);
	if (wire_send(request->socket, SHIM_RELAY, NULL, NULL, 0) < 0)
		return err_errno(err, "cannot reach the shim");
	request->running = spawn_start(&(struct spawn){ .path = path,
							.argv = argv.v,
							.env = env.v,
							.cwd = call->cwd,
							.fds = fds,
							.fd_count = ARRAY_LEN(fds),
							.new_session = true,
							.shares_memory = !run->extras->forbid_exec,
							.death_signal = SIGTERM,
							.prepare = prepare,
							.context = run },
				       err);
	if (request->running < 0 && err->errnum == E2BIG)
		err_remedy(err, "make the environment or the arguments smaller");
	return request->running < 0 ? -1 : 0;
}

static void pass_aside(struct run *run, size_t length)
{
	struct buf *said = &run->streams[ASIDE].out;

	if (run->streams[OUT].to >= 0)
		buf_add(&run->streams[OUT].out, buf_str(said), length);
	buf_consume(said, length);
}

/*
 * What a wrapper prints before the mark goes ahead of the client's output, and the rest follows it.
 * If no mark comes, the client's output went through the wrapper, and all of it must be filtered.
 */
static void sort_aside(struct run *run)
{
	struct stream *aside = &run->streams[ASIDE], *out = &run->streams[OUT];
	const char *said = buf_str(&aside->out);
	size_t length = run->mark ? strlen(run->mark) : 0;
	const char *mark = run->mark ? memmem(said, aside->out.len, run->mark, length) : NULL;

	if (mark) {
		pass_aside(run, (size_t)(mark - said));
		buf_consume(&aside->out, length);
		str_replace(&run->mark, NULL);
	} else if (run->mark && aside->from < 0) {
		buf_add(&out->in, said, aside->out.len);
		buf_free(&aside->out);
		str_replace(&run->mark, NULL);
	} else if (aside->out.len && aside->from < 0 && out->from < 0) {
		pass_aside(run, aside->out.len);
	}
}

static void fill(struct run *run, struct stream *stream)
{
	bool last = buf_read_some(&stream->in, stream->from) <= 0;

	stream->filter(&stream->in, &stream->out, last, run->call->context);
	if (last)
		fd_release(&stream->from);
}

/* The shim's descriptor may block, and is shared: write only what poll(2) has promised room for. */
static void empty(struct run *run, struct stream *stream)
{
	size_t left = stream->out.len - stream->written;
	ssize_t done = write(stream->to, stream->out.data + stream->written,
			     left < PIPE_BUF ? left : PIPE_BUF);

	if (done < 0 && errno != EAGAIN && errno != EINTR) {
		run->reader_gone = errno == EPIPE;
		if (run->reader_gone)
			fd_release(&stream->from);
		done = (ssize_t)left;
	}
	stream->written += done > 0 ? (size_t)done : 0;
	if (stream->written == stream->out.len) {
		buf_consume(&stream->out, stream->written);
		stream->written = 0;
	}
}

static void reap(struct run *run)
{
	struct request *request = run->request;
	struct signalfd_siginfo info;

	if (read(run->children, &info, sizeof(info)) > 0 && request->running > 0 &&
	    waitpid(request->running, &run->status, WNOHANG) == request->running)
		request->running = 0;
}

static int hear(struct run *run, struct err *err)
{
	auto_frame struct frame frame = { 0 };
	int type = request_hear(run->request, &frame, err);

	if (type == SHIM_RAN && run->extras->command_ended)
		run->extras->command_ended((int)(frame_int(&frame) & 0xffff), run->extras->context);
	if (type == SHIM_SIGNAL && run->request->running == 0) {
		/* The client has ended and its output waits: end as it would have, mid-write. */
		int64_t number;

		frame.at = 0;
		number = frame_int(&frame);
		if (number == SIGINT || number == SIGTERM || number == SIGQUIT) {
			run->status = (int)number;
			for (size_t i = 0; i < ARRAY_LEN(run->streams); i++) {
				fd_release(&run->streams[i].from);
				run->streams[i].written = run->streams[i].out.len;
			}
		}
	}
	return type < 0 ? -1 : 0;
}

static bool has_backlog(const struct stream *stream)
{
	return stream->to >= 0 && stream->written < stream->out.len;
}

static bool is_over(const struct run *run)
{
	for (size_t i = 0; i < ARRAY_LEN(run->streams); i++)
		if (run->streams[i].from >= 0 || has_backlog(&run->streams[i]))
			return false;
	return run->request->running == 0;
}

static int relay_once(struct run *run, struct err *err)
{
	enum {
		SHIM,
		CHILD,
		READ,
		WRITE = READ + STREAM_COUNT,
		WATCH = WRITE + STREAM_COUNT,
		COUNT = WATCH + 2
	};
	struct client_watch *watches = run->extras->watches;
	struct pollfd fds[COUNT] = {
		[SHIM] = { run->request->socket, POLLIN, 0 }, [CHILD] = { run->children, POLLIN, 0 }
	};

	for (int i = 0; i < 2; i++)
		fds[WATCH + i] = (struct pollfd){ watches[i].fd, POLLIN, 0 };
	for (int i = 0; i < STREAM_COUNT; i++) {
		const struct stream *stream = &run->streams[i];
		bool waits = (stream->to >= 0 && stream->out.len > BACKLOG_MAX) ||
			     (i == OUT && run->mark);

		fds[READ + i] = (struct pollfd){ waits ? -1 : stream->from, POLLIN, 0 };
		fds[WRITE + i] =
			(struct pollfd){ has_backlog(stream) ? stream->to : -1, POLLOUT, 0 };
	}
	if (TEMP_FAILURE_RETRY(poll(fds, COUNT, -1)) < 0)
		return err_errno(err, "cannot wait for %s", run->call->name);
	/* Alone, since a watch may talk to the shim and so take what poll(2) saw. */
	if (fds[SHIM].revents)
		return hear(run, err);
	if (fds[CHILD].revents)
		reap(run);
	for (int i = 0; i < STREAM_COUNT; i++) {
		if (fds[READ + i].revents)
			fill(run, &run->streams[i]);
		if (fds[WRITE + i].revents)
			empty(run, &run->streams[i]);
		if (run->streams[i].to < 0 && run->streams[i].out.len > CAPTURE_MAX)
			return err_set(err, "%s gave too much output", run->call->name);
	}
	sort_aside(run);
	for (int i = 0; i < 2; i++)
		if (fds[WATCH + i].revents && watches[i].ready(&watches[i], err) < 0)
			return -1;
	return 0;
}

/* SIGTERM first, on which srun and salloc give their job up. */
static void end_client(struct run *run)
{
	long long deadline = clock_ms() + GRACE_MS;
	struct request *request = run->request;

	if (request->running <= 0)
		return;
	kill(request->wrapped ? -request->running : request->running, SIGTERM);
	kill(request->wrapped ? -request->running : request->running, SIGCONT);
	for (size_t i = 0; i < ARRAY_LEN(run->extras->watches); i++)
		fd_release(&run->extras->watches[i].fd);
	while (request->running > 0 && clock_ms() < deadline)
		if (fd_wait(run->children, POLLIN, GRACE_MS / 10) > 0)
			reap(run);
	if (request->running > 0) {
		kill(-request->running, SIGKILL);
		spawn_wait(request->running);
	}
}

static int run_call(struct run *run, struct err *err)
{
	struct client_extras none = CLIENT_EXTRAS_NONE;
	int result;

	run->extras = run->call->extras ? run->call->extras : &none;
	run->children = run->streams[ASIDE].from = run->streams[ASIDE].to = -1;
	result = start(run, err);
	while (result == 0 && !is_over(run))
		result = relay_once(run, err);
	end_client(run);
	run->request->running = 0;
	run->extras = NULL;
	fd_release(&run->children);
	for (size_t i = 0; i < ARRAY_LEN(run->streams); i++) {
		fd_release(&run->streams[i].from);
		buf_free(&run->streams[i].in);
	}
	buf_free(&run->streams[ERRORS].out);
	buf_free(&run->streams[ASIDE].out);
	free(run->mark);
	if (result < 0)
		return -1;
	return run->reader_gone && !(run->request->ignored >> SIGPIPE & 1) ? SIGPIPE : run->status;
}

int client_run(struct request *request, const struct client_call *call, struct err *err)
{
	struct run run = { .request = request,
			   .call = call,
			   .streams = { { -1, request->stdio[1], .filter = call->filter_out },
					{ -1, request->stdio[2], .filter = call->filter_err } } };
	int status = record_allowed(request, call, err) < 0 ? -1 : run_call(&run, err);

	buf_free(&run.streams[OUT].out);
	return status;
}

int client_capture(struct request *request, const struct client_call *call, struct buf *out,
		   struct err *err)
{
	struct run run = { .request = request,
			   .call = call,
			   .streams = { { -1, -1, .filter = keep_all, .out = *out },
					{ -1, request->stdio[2], .filter = call->filter_err } } };
	int status = run_call(&run, err);

	*out = run.streams[OUT].out;
	return status;
}
