#include "jail/backend/backend.h"

#include <string.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/socket.h"
#include "base/spawn.h"
#include "fence/fence.h"
#include "jail/backend/gaps.h"
#include "jail/backend/reaper.h"
#include "jail/message.h"
#include "jail/relocation.h"

#define LOG_MAX 300

#define BACKEND_ENTRY(ID, name) [BACKEND_##ID] = &backend_##name,
static const struct backend *const backends[] = { BACKEND_ROWS(BACKEND_ENTRY) };

const struct backend *backend_get(enum backend_name name)
{
	return name < ARRAY_LEN(backends) ? backends[name] : NULL;
}

char *backend_find_program(const char *name, struct err *err)
{
	static const char *const dirs[] = { "/usr/bin", "/usr/local/bin", "/bin" };

	for (size_t i = 0; i < ARRAY_LEN(dirs); i++) {
		auto_free char *path = path_join(dirs[i], name);

		if (access(path, X_OK) == 0)
			return take_ptr(&path);
	}
	err_set(err, "it is not installed");
	err_remedy(err, "ask your administrator to install %s, or try another --backend", name);
	return NULL;
}

/* An outside program ended before init ran. Its first line of output says why. */
static int quote_log(const struct jail *jail, struct err *err)
{
	char text[LOG_MAX + 1] = "";

	if (pread(jail->log, text, LOG_MAX, 0) > 0)
		err_set(err, "%.*s", (int)strcspn(text, "\n"), text);
	err_remedy(err, "`sjail --doctor` shows which backends work on this host");
	return BACKEND_UNAVAILABLE;
}

static int await_init(struct jail *jail, struct err *err)
{
	auto_frame struct frame frame = { 0 };
	size_t next = 0;

	if (message_expect(jail->control, MESSAGE_READY, &frame, err) < 0) {
		if (jail->log >= 0 && err->errnum == ECONNRESET)
			return quote_log(jail, err);
		return frame.type == MESSAGE_UNAVAILABLE ? BACKEND_UNAVAILABLE : -1;
	}
	if (jail->spec->plan->proxy && jail->network == NETWORK_OWN && frame.fd_count)
		jail->proxy_listener = take_fd(&frame.fds[next++]);
	while (next < frame.fd_count && jail->namespace_count < JAIL_NAMESPACES_MAX)
		jail->namespaces[jail->namespace_count++] = take_fd(&frame.fds[next++]);
	return 0;
}

static int start_init(struct jail *jail, struct err *err)
{
	const struct plan *plan = jail->spec->plan;
	const struct policy *policy = jail->spec->policy;
	int *chaperon = &jail->chaperon_listener;
	int ends[2], result;

	if (plan->chaperon)
		*chaperon = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	jail->channel_listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if ((plan->chaperon && *chaperon < 0) || jail->channel_listener < 0 ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return err_errno(err, "cannot make the jail's sockets");
	jail->control = ends[0];
	jail->filter = (struct filter_spec){ .profile = policy->seccomp.profile,
					     .deny = &policy->seccomp.deny };
	strv_extend(&jail->launch.env, plan->env.v);
	env_unset(&jail->launch.env, RELOCATION_VARIABLE);
	env_set(&jail->launch.env, "SJAIL_BACKEND", jail->backend->name);
	jail->launch.cwd = xstrdup(plan->cwd ? plan->cwd : "/");
	result = jail->backend->start(jail, ends[1], err);
	close(ends[1]);
	if (result < 0)
		return result;
	/* The filter is built while init is busy with the mounts. */
	jail->launch.shared_host = jail->filter.shared_host;
	return filter_build(&jail->launch.filter, &jail->filter, err) < 0 ? -1 :
									    await_init(jail, err);
}

static int try_network(struct jail *jail, enum jail_network network, struct err *err)
{
	enum jail_network wanted = jail->network;
	int result;

	jail->network = network;
	result = start_init(jail, err);
	if (result == 0)
		return 0;
	backend_stop(jail);
	launch_free(&jail->launch);
	jail->network = wanted;
	return result;
}

/* Many sites turn off network namespaces alone. The fence then takes their place. */
static int try_backend(struct jail *jail, enum backend_name name, struct err *err)
{
	const struct backend *backend = backends[name];
	struct err no_fence;
	int result;

	jail->backend = backend;
	jail->backend_name = name;
	if (jail->spec->policy->containers &&
	    (name == BACKEND_FIREJAIL || name == BACKEND_LANDLOCK)) {
		err_set(err, "containers cannot mount their images under it");
		err_remedy(err, "use the native or bwrap backend, or do without containers");
		return BACKEND_UNAVAILABLE;
	}
	/* The relay has to enter the network namespace. */
	if (jail_needs_relay(jail) && !backend->joinable) {
		if (fence_available(err) == 0)
			return try_network(jail, NETWORK_FENCED, err);
		err_prefix(err, "it cannot serve network.direct");
		err_remedy(err, "empty network.direct, and go through the proxy");
		return BACKEND_UNAVAILABLE;
	}
	result = try_network(jail, jail->network, err);
	if (result != BACKEND_UNAVAILABLE || jail->network != NETWORK_OWN ||
	    backend->always_fenced || fence_available(&no_fence) < 0)
		return result;
	return try_network(jail, NETWORK_FENCED, err);
}

static int start_any(struct jail *jail, struct err *err)
{
	auto_buf struct buf causes = { 0 };
	auto_buf struct buf remedies = { 0 };

	for (enum backend_name name = BACKEND_AUTO + 1; backend_get(name); name++) {
		int result;

		if (!policy_allows_backend(jail->spec->policy, name))
			continue;
		result = try_backend(jail, name, err);
		if (result != BACKEND_UNAVAILABLE)
			return result;
		buf_addf(&causes, "%s%s: %s", causes.len ? "; " : "", backends[name]->name,
			 err->cause);
		/* Name the best backend's remedy, and the one that needs no administrator. */
		if (err->remedy[0] && (!remedies.len || err->errnum == GAPS_ERRNUM))
			buf_addf(&remedies, "%s%s", remedies.len ? "; or, " : "", err->remedy);
	}
	err_set(err, "nothing can build the jail on this host (%s)", buf_str(&causes));
	return err_remedy(err, "%s", buf_str(&remedies));
}

int backend_start(struct jail *jail, struct err *err)
{
	enum backend_name name = jail->spec->policy->backend;
	const struct backend *wanted = backends[name];
	int result = wanted ? try_backend(jail, name, err) : start_any(jail, err);

	if (result == BACKEND_UNAVAILABLE && wanted)
		return err_prefix(err, "cannot build the jail with %s", wanted->name);
	return result;
}

static void end_child(pid_t *pid)
{
	if (*pid) {
		kill(*pid, SIGKILL);
		spawn_wait(*pid);
	}
	*pid = 0;
}

void backend_stop(struct jail *jail)
{
	while (jail->namespace_count)
		close(jail->namespaces[--jail->namespace_count]);
	fd_release(&jail->chaperon_listener);
	fd_release(&jail->proxy_listener);
	fd_release(&jail->control);
	reaper_stop(jail);
	end_child(&jail->pid);
	fd_release(&jail->fence);
	end_child(&jail->fence_pid);
	unix_release_listener(&jail->channel_listener);
	stage_remove(&jail->stage);
}
