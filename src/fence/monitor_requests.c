/*
 * Runs outside the jail, unconfined. It does not trust the fence, which reads the jail's bytes: no
 * request names a program, or has a file read or written that this code did not choose.
 */
#include <fcntl.h>
#include <netdb.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "base/text.h"
#include "fence/addresses.h"
#include "fence/entry.h"
#include "fence/maker.h"
#include "fence/monitor.h"
#include "fence/project_listeners.h"
#include "fence/service.h"
#include "fence/worker_alert.h"
#include "policy/audit.h"
#include "policy/helper_env.h"
#include "policy/hostrule.h"

#define DESCRIBE_TIMEOUT_MS 120000
#define NO_MAGIC_LINKS 0x02
#define RESOLVE_TRIES 16

struct errand {
	const struct fence_spec *spec;
	struct frame *request, *answer;
};

static int refuse(struct err *err)
{
	errno = EPERM;
	return err_errno(err, "the fence's monitor refuses the request");
}

static int give(const struct errand *errand, int fd, struct err *err)
{
	if (fd < 0)
		return err_errno(err, "the fence's monitor cannot open it");
	errand->answer->fds[errand->answer->fd_count++] = fd;
	return 0;
}

static int audit(const struct errand *errand, struct err *err)
{
	static const char *const events[] = { "connect", "resolve", "socket", NULL };
	auto_free char *event = frame_str(errand->request);
	auto_free char *target = frame_str(errand->request);
	auto_free char *denied = frame_str(errand->request);
	auto_json struct json_object *fields = json_object_new_object();
	bool last = frame_int(errand->request);

	if (!frame_done(errand->request) || !text_matches(event, events))
		return refuse(err);
	json_add_text(fields, "via", "fence");
	json_add_text(fields, "target", target);
	json_add_text(fields, "verdict", *denied ? "refused" : "allowed");
	json_add_text(fields, "denied", *denied ? denied : NULL);
	if (last)
		json_add_text(fields, "note", "further refusals by this fence are not recorded");
	return audit_write_bounded(errand->spec->policy, event, fields, err);
}

static int describe(const struct errand *errand, struct err *err)
{
	static const char *const subjects[] = { "hosts", "job-nodes", "ports", "project-nodes",
						NULL };
	static pthread_mutex_t freeze_lock = PTHREAD_MUTEX_INITIALIZER;
	auto_free char *what = frame_str(errand->request);
	char *argv[] = { "sjail-chaperon", "--describe", what, NULL };
	auto_fd int policy = -1;
	int fds[HELPER_FD_POLICY + 1] = { -1, -1, -1, -1, -1 };
	const struct spawn spawn = { .path = CHAPERON_PATH,
				     .argv = argv,
				     .env = errand->spec->helper_env,
				     .fds = fds,
				     .fd_count = ARRAY_LEN(fds),
				     .death_signal = SIGKILL };
	int status;

	if (!frame_done(errand->request) || !text_matches(what, subjects))
		return refuse(err);
	/* json-c counts references without atomics. */
	pthread_mutex_lock(&freeze_lock);
	policy = policy_to_fd(errand->spec->policy, err);
	pthread_mutex_unlock(&freeze_lock);
	if (policy < 0)
		return -1;
	fds[HELPER_FD_POLICY] = policy;
	status = spawn_capture(&spawn, &errand->answer->body, WIRE_BODY_MAX, DESCRIBE_TIMEOUT_MS,
			       err);
	return status <= 0 ? status : err_set(err, "Slurm did not list its %s", what);
}

static int resolve(const struct errand *errand, struct err *err)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	auto_free char *name = frame_str(errand->request);
	struct addrinfo *found = NULL;

	if (!frame_done(errand->request))
		return refuse(err);
	if (getaddrinfo(name, NULL, &hints, &found) != 0)
		return 0;
	for (const struct addrinfo *item = found; item; item = item->ai_next) {
		char text[INET6_ADDRSTRLEN];
		struct address address;
		unsigned int unused;

		if (!address_from_socket(&address, &unused, item->ai_addr))
			continue;
		address_format(&address, text);
		buf_addf(&errand->answer->body, "%s\n", text);
	}
	freeaddrinfo(found);
	return 0;
}

/* A job of one node has no peer until it listens. Most never do, and leave the state alone. */
static int publish(const struct errand *errand, struct err *err)
{
	const char *nodes = env_get(errand->spec->helper_env, HELPER_NODES_VARIABLE);
	const char *node = env_get(errand->spec->helper_env, "SLURMD_NODENAME");

	(void)err;
	if (!nodes || !node || !streq(nodes, node))
		addresses_publish(errand->spec);
	return 0;
}

static int published(const struct errand *errand, struct err *err)
{
	if (!frame_done(errand->request))
		return refuse(err);
	return addresses_list(errand->spec, &errand->answer->body, err);
}

static int listening(const struct errand *errand, struct err *err)
{
	auto_buf struct buf cookies = { 0 };
	uint64_t cookie;
	bool listens;

	frame_bytes(errand->request, &cookies);
	listens = frame_int(errand->request);
	if (!frame_done(errand->request))
		return refuse(err);
	addresses_publish(errand->spec);
	for (size_t at = 0; at + sizeof(cookie) <= cookies.len; at += sizeof(cookie)) {
		memcpy(&cookie, cookies.data + at, sizeof(cookie));
		project_listeners_note(errand->spec, cookie, listens);
	}
	return 0;
}

static int listener(const struct errand *errand, struct err *err)
{
	uint64_t cookie = (uint64_t)frame_int(errand->request);

	if (!frame_done(errand->request))
		return refuse(err);
	wire_put_int(&errand->answer->body, project_listeners_have(errand->spec, cookie));
	return 0;
}

static int alert(const struct errand *errand, struct err *err)
{
	static atomic_bool sent;
	const char *job = env_get(errand->spec->helper_env, "SLURM_JOB_ID");

	(void)err;
	if (job && !atomic_exchange(&sent, true))
		worker_alert_send(errand->spec->policy, job);
	return 0;
}

static bool has_own_user_namespace(int process)
{
	struct stat theirs, ours;

	return fstatat(process, "ns/user", &theirs, 0) == 0 &&
	       stat("/proc/self/ns/user", &ours) == 0 && theirs.st_ino != ours.st_ino;
}

static int open_process(const struct errand *errand, struct err *err)
{
	auto_free char *path = xasprintf("/proc/%d", (int)frame_int(errand->request));
	auto_free char *name = frame_str(errand->request);
	auto_fd int process = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (!frame_done(errand->request))
		return refuse(err);
	if (process < 0)
		return give(errand, -1, err);
	if (streq(name, "status") || streq(name, "stat"))
		return give(errand, openat(process, name, O_RDONLY | O_CLOEXEC), err);
	/* Writing to the user's unjailed processes would be running code in them. */
	if (streq(name, "mem") && has_own_user_namespace(process))
		return give(errand, openat(process, name, O_WRONLY | O_CLOEXEC), err);
	return refuse(err);
}

/* The fence may not call openat2(2), whose flags no filter can see. */
static int open_path(const struct errand *errand, struct err *err)
{
	struct frame *request = errand->request;
	auto_free char *path = frame_str(request);
	uint64_t flags = O_PATH | O_CLOEXEC | (frame_int(request) & O_NOFOLLOW);
	const struct {
		uint64_t flags, mode, resolve;
	} how = { flags, 0, (uint64_t)frame_int(request) | NO_MAGIC_LINKS };
	int dir = request->fd_count ? request->fds[0] : -1, fd, tries = 0;

	if (!frame_done(request))
		return refuse(err);
	/* A rename anywhere on the host can make the kernel unsure of "..". */
	do
		fd = (int)syscall(SYS_openat2, dir, path, &how, sizeof(how));
	while (fd < 0 && errno == EAGAIN && ++tries < RESOLVE_TRIES);
	return give(errand, fd, err);
}

static int start_maker(const struct errand *errand, struct err *err)
{
	return give(errand, maker_start(), err);
}

static const struct {
	int (*carry_out)(const struct errand *errand, struct err *err);
	bool for_relay;
} requests[MONITOR_REQUEST_COUNT] = {
	[MONITOR_AUDIT] = { audit, true },
	[MONITOR_DESCRIBE] = { describe, true },
	[MONITOR_RESOLVE] = { resolve, true },
	[MONITOR_PUBLISH] = { publish, false },
	[MONITOR_PUBLISHED] = { published, false },
	[MONITOR_LISTENING] = { listening, false },
	[MONITOR_LISTENER] = { listener, false },
	[MONITOR_ALERT] = { alert, false },
	[MONITOR_OPEN_PROCESS] = { open_process, false },
	[MONITOR_OPEN_PATH] = { open_path, false },
	[MONITOR_START_MAKER] = { start_maker, false },
};

int monitor_carry_out(const struct fence_spec *spec, bool for_relay, struct frame *request,
		      struct frame *answer, struct err *err)
{
	if (request->type >= ARRAY_LEN(requests) ||
	    (for_relay && !requests[request->type].for_relay))
		return refuse(err);
	return requests[request->type].carry_out(&(struct errand){ spec, request, answer }, err);
}
