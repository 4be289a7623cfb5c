/*
 * A whole request, from the socket through its handler to a stub in place of the real client. The
 * input is the command's name, its arguments and its variables, one on a line; then, after a NUL,
 * the text of every file that the shim is asked for. A thread plays the shim. Slurm has no jobs,
 * and this process can open no connection.
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "chaperon/call/record.h"
#include "chaperon/dispatch.h"
#include "chaperon/grammar/table.h"
#include "chaperon/slurm/jobs.h"
#include "chaperon/submit/describe.h"
#include "policy/keys.h"
#include "shims/protocol.h"

#define INPUT_MAX 16384 /* fits a socket's buffer */
#define PATIENCE_MS 100 /* after which the shim is interrupted, as `squeue --iterate` needs */

static struct policy policy;

struct shim {
	int socket;
	const char *file;
	size_t file_size;
	bool told_to_exit;
};

static void require(bool condition, const char *subject)
{
	if (condition)
		return;
	(void)fprintf(stderr, "failed: %s\n", subject);
	abort();
}

/* A request has a process of its own, and leaves some memory to its end. */
int __lsan_is_turned_off(void) /* NOLINT(bugprone-reserved-identifier,cert-dcl*) */
{
	return 1;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): they differ by release. */
int slurm_load_job_user(job_info_msg_t **message, uint32_t uid, uint16_t flags)
{
	(void)uid;
	(void)flags;
	*message = NULL;
	return 0;
}

#if SLURM_RELEASE < 2605
int slurm_load_job(job_info_msg_t **message, uint32_t id, uint16_t flags)
#else
int(slurm_load_job)(job_info_msg_t **message, slurm_step_id_t id, uint16_t flags)
#endif
{
	(void)id;
	return slurm_load_job_user(message, policy.uid, flags);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* No refused option, and no path but sjail's own. */
static void check_submission(const struct client_call *call, enum submit_client client)
{
	static const char *const paths[] = { "chdir", "input", "output", "error", NULL };
	static const char *const harmless[] = {
		"/", "none", "all", "/dev/null", "/dev/shm/sjail-spool-*", NULL
	};

	strv_each(arg, &call->args) {
		auto_free char *name =
			starts_with(*arg, "--") ? xstrndup(*arg + 2, strcspn(*arg + 2, "=")) : NULL;
		const struct option_rule *rule =
			name ? rule_find(name, client, release_built_for()) : NULL;
		const char *value = strchr(*arg, '=');

		require(!rule || rule->use != USE_REFUSED, *arg);
		if (!rule || !value || !text_matches(name, paths) || streq(*arg, JAILED_JOB_MARK))
			continue;
		value++;
		/* srun's streams can be a task's number. */
		require(path_within(value, policy.project_state) || text_matches(value, harmless) ||
				(client == CLIENT_SRUN && !value[strspn(value, "0123456789")]),
			*arg);
	}
}

int client_run(struct request *request, const struct client_call *call, struct err *err)
{
	static const enum submit_client clients[] = { CLIENT_SBATCH, CLIENT_SRUN, CLIENT_SALLOC };

	require(!call->cwd || path_within(call->cwd, policy.project_state), "the directory");
	strv_each(entry, &call->env)
		require(!starts_with(*entry, "LD_") && !starts_with(*entry, "PATH=") &&
				!starts_with(*entry, "SLURM_CONF="),
			*entry);
	for (size_t i = 0; i < ARRAY_LEN(clients); i++)
		if (streq(call->name, client_name(clients[i])))
			check_submission(call, clients[i]);
	return record_allowed(request, call, err);
}

int client_capture(struct request *request, const struct client_call *call, struct buf *out,
		   struct err *err)
{
	(void)request;
	(void)call;
	(void)out;
	(void)err;
	return 0;
}

void client_env(struct strv *env, const struct request *request, const struct client_call *call)
{
	(void)request;
	strv_extend(env, call->env.v);
}

void client_call_free(struct client_call *call)
{
	strv_free(&call->args);
	strv_free(&call->env);
}

static void answer(struct shim *shim, struct frame *frame)
{
	auto_buf struct buf body = { 0 };
	auto_free char *path = frame_str(frame);

	wire_put_int(&body, frame->type == SHIM_OPEN ? EACCES : 0);
	if (frame->type == SHIM_READ)
		wire_put_bytes(&body, shim->file, shim->file_size);
	else
		wire_put_str(&body, path);
	if (frame->type == SHIM_EXIT)
		shim->told_to_exit = true;
	else if (frame->type == SHIM_RUN)
		wire_send_int(shim->socket, SHIM_RAN, 0);
	else if (frame->type != SHIM_RELAY && frame->type != SHIM_KILL)
		wire_send(shim->socket, SHIM_REPLY, &body, NULL, 0);
}

static void *play_shim(void *context)
{
	auto_frame struct frame frame = { 0 };
	struct shim *shim = context;
	struct err err;

	while (!shim->told_to_exit) {
		if (fd_wait(shim->socket, POLLIN, PATIENCE_MS) == 0)
			wire_send_int(shim->socket, SHIM_SIGNAL, SIGINT);
		else if (wire_receive(shim->socket, &frame, -1, &err) > 0)
			answer(shim, &frame);
		else
			break;
	}
	return NULL;
}

static void send_request(int socket, const char *text)
{
	auto_fd int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	auto_strv struct strv words = { 0 };
	auto_strv struct strv args = { 0 };
	auto_strv struct strv env = { 0 };
	auto_buf struct buf body = { 0 };

	strv_split(&words, text, "\n");
	for (size_t i = 1; i < words.n; i++) {
		size_t name = strspn(words.v[i], "ABCDEFGHIJKLMNOPQRSTUVWXYZ_");

		strv_push(name && words.v[i][name] == '=' ? &env : &args, words.v[i]);
	}
	wire_put_str(&body, words.n ? words.v[0] : "");
	wire_put_list(&body, args.v);
	wire_put_list(&body, env.v);
	wire_put_str(&body, policy.project);
	/* The umask, the ignored signals and the number of limits. */
	for (int i = 0; i < 3; i++)
		wire_put_int(&body, 0);
	require(wire_send(socket, SHIM_REQUEST, &body, (int[]){ null, null, null }, 3) == 0,
		"send");
}

static void remove_state(void)
{
	file_remove_tree(AT_FDCWD, path_base(policy.state_dir));
}

static void set_up(void)
{
	static const char settings[] = "ClusterName=home\nSlurmctldHost=nowhere(127.0.0.1)\n";
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
	char name[] = "dispatch-state-XXXXXX";
	auto_free char *conf = NULL;

	require(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(socket), 0) == 0 &&
			seccomp_load(filter) == 0 && mkdtemp(name),
		"setting up");
	policy_init(&policy);
	policy.uid = getuid();
	policy.user = "alice";
	policy.jail_id = "0123456789ab";
	policy.home = policy.real_home = policy.account_home = "/nonexistent";
	policy.project = policy.real_project = "/nonexistent/project";
	policy.slurm.bindir = "/nonexistent/bin";
	policy.slurm.entry = ENTRY_LAUNCHER;
	policy.state_dir = realpath(name, NULL);
	policy.project_state = path_join(policy.state_dir, "projects/p");
	conf = path_join(policy.state_dir, "slurm.conf");
	require(file_replace(AT_FDCWD, conf, settings, strlen(settings), 0600) == 0 &&
			setenv("SLURM_CONF", conf, 1) == 0 && atexit(remove_state) == 0,
		conf);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_free char *text = xstrndup((const char *)data, size);
	size_t skipped = strlen(text) + (strlen(text) < size);
	struct shim shim = { .file = (const char *)data + skipped, .file_size = size - skipped };
	auto_fd int state = -1;
	pthread_t thread;
	int ends[2];

	if (size > INPUT_MAX)
		return 0;
	if (!policy.state_dir)
		set_up();
	require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0, "socketpair");
	shim.socket = ends[0];
	send_request(ends[0], text);
	require(pthread_create(&thread, NULL, play_shim, &shim) == 0, "thread");
	dispatch(&policy, ends[1]);
	shutdown(ends[1], SHUT_RDWR);
	pthread_join(thread, NULL);
	require(shim.told_to_exit, "the shim is told to exit");
	close(ends[0]);
	close(ends[1]);
	state = open(policy.project_state, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (state >= 0)
		file_remove_tree(state, "jobs");
	return 0;
}
