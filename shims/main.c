#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/socket.h"
#include "base/spawn.h"
#include "base/text.h"
#include "shims/protocol.h"
#include "shims/shim.h"

static int dial(struct err *err)
{
	const char *runtime = getenv("SJAIL_RUNTIME");
	auto_free char *path =
		path_join(runtime ? runtime : INSIDE_DIR, path_base(INSIDE_CHAPERON));
	int socket = unix_connect(path);

	if (socket >= 0)
		return socket;
	err_errno(err, "cannot reach the chaperon at %s", path);
	return err_remedy(err, "this program works only inside a running jail");
}

static int64_t ignored_signals(void)
{
	struct sigaction action;
	int64_t mask = 0;

	for (int number = 1; number < 32; number++)
		if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
			mask |= (int64_t)1 << number;
	return mask;
}

static int send_request(int socket, char **argv, struct err *err)
{
	static const int stdio[] = { STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO };
	auto_free char *cwd = getcwd(NULL, 0);
	auto_buf struct buf body = { 0 };
	mode_t mask = umask(0);

	umask(mask);
	wire_put_str(&body, path_base(argv[0]));
	wire_put_list(&body, argv + 1);
	wire_put_list(&body, environ);
	wire_put_str(&body, cwd ? cwd : "");
	wire_put_int(&body, mask);
	wire_put_int(&body, ignored_signals());
	wire_put_int(&body, RLIM_NLIMITS);
	for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
		struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

		getrlimit((__rlimit_resource_t)resource, &limit);
		wire_put_int(&body, (int64_t)limit.rlim_cur);
	}
	/* A chaperon that is too busy says so and hangs up, so read on after EPIPE. */
	if (wire_send(socket, SHIM_REQUEST, &body, stdio, ARRAY_LEN(stdio)) < 0 && errno != EPIPE)
		return err_errno(err, "cannot send the request to the chaperon");
	return 0;
}

static void finish(struct frame *frame)
{
	int status = (int)frame_int(frame);
	auto_free char *message = frame->at < frame->body.len ? frame_str(frame) : NULL;

	if (message)
		(void)fprintf(stderr, "%s: sjail: %s\n", program_invocation_short_name, message);
	exit_as(status);
}

static int obey(struct shim *shim, struct frame *frame, struct err *err)
{
	switch (frame->type) {
	case SHIM_RELAY:
		return relay_start(shim, frame, err);
	case SHIM_RUN:
		return relay_run(shim, frame, err);
	case SHIM_KILL:
		if (shim->command > 0)
			kill(shim->command_leads ? -shim->command : shim->command,
			     (int)frame_int(frame));
		return 0;
	case SHIM_EXIT:
		finish(frame);
		return 0;
	default:
		return files_answer(shim, frame, err);
	}
}

/* Returns only on failure. */
static int converse(char **argv, struct err *err)
{
	struct shim shim = { .signals = -1, .input = -1 };
	auto_frame struct frame frame = { 0 };

	if (fd_fill_stdio() < 0)
		return err_errno(err, "cannot open /dev/null");
	shim.socket = dial(err);
	if (shim.socket < 0 || send_request(shim.socket, argv, err) < 0)
		return -1;
	for (;;) {
		int got = relay_wait(&shim, err) < 0 ? -1 :
						       wire_receive(shim.socket, &frame, -1, err);

		if (got == 0) {
			err_set(err, "the chaperon ended before it had answered");
			return err_remedy(err, "if this was a submission, check squeue before you "
					       "try again; if Slurm was upgraded, sjail-chaperon "
					       "and spank_sjail.so must be rebuilt");
		}
		if (got < 0 || obey(&shim, &frame, err) < 0)
			return -1;
	}
}

/* sbcast needs nothing from outside. If this fails, the chaperon refuses it. */
static void exec_sbcast(char **argv)
{
	const char *runtime = getenv("SJAIL_RUNTIME");
	auto_free char *path = path_join(runtime ? runtime : INSIDE_DIR, "libexec/sjail-sbcast");

	execv(path, argv);
}

int main(int argc, char **argv)
{
	auto_free char *prefix = NULL;
	struct err err = { 0 };

	if (argc < 1)
		return EXIT_SJAIL;
	if (streq(path_base(argv[0]), "sbcast"))
		exec_sbcast(argv);
	converse(argv, &err);
	prefix = xasprintf("%s: sjail", path_base(argv[0]));
	err_report(STDERR_FILENO, prefix, &err);
	return 1;
}
