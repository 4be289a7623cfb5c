#include "jail/backend/backend.h"

#include <sys/socket.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "jail/fence/fence.h"
#include "jail/filter.h"
#include "jail/message.h"

static int await_init(struct jail *jail, struct err *err)
{
	auto_frame struct frame frame = { 0 };
	size_t next = 0;

	if (message_expect(jail->control, MESSAGE_READY, &frame, err) < 0)
		return frame.type == MESSAGE_UNAVAILABLE ? BACKEND_UNAVAILABLE : -1;
	if (jail->spec->plan->proxy && jail->network == NETWORK_OWN && frame.fd_count)
		jail->helpers.list[HELPER_PROXY].listener = take_fd(&frame.fds[next++]);
	while (next < frame.fd_count && jail->namespace_count < JAIL_NAMESPACES_MAX)
		jail->namespaces[jail->namespace_count++] = take_fd(&frame.fds[next++]);
	return 0;
}

static int try_backend(struct jail *jail, struct err *err)
{
	const struct plan *plan = jail->spec->plan;
	const struct policy *policy = jail->spec->policy;
	const struct filter_spec filter = { .profile = policy->seccomp.profile,
					    .deny = &policy->seccomp.deny,
					    .shared_host = jail->backend->shared_host };
	int *chaperon = &jail->helpers.list[HELPER_CHAPERON].listener;
	int ends[2], result;

	if (plan->chaperon)
		*chaperon = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if ((plan->chaperon && *chaperon < 0) ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return err_errno(err, "cannot make the jail's sockets");
	jail->control = ends[0];
	strv_extend(&jail->launch.env, plan->env.v);
	jail->launch.cwd = xstrdup(plan->cwd ? plan->cwd : "/");
	jail->launch.shared_host = jail->backend->shared_host;
	result = jail->backend->start(jail, ends[1], err);
	close(ends[1]);
	/* The filter is built while init is busy with the mounts. */
	if (result == 0)
		result = filter_build(&jail->launch.filter, &filter, err);
	if (result == 0)
		result = await_init(jail, err);
	if (result < 0) {
		backend_stop(jail);
		launch_free(&jail->launch);
		for (size_t i = 0; i < HELPER_COUNT; i++)
			fd_release(&jail->helpers.list[i].listener);
	}
	return result;
}

/* Many sites turn off network namespaces alone. The fence then stands in for one. */
static int try_with_either_network(struct jail *jail, struct err *err)
{
	int result = try_backend(jail, err);
	struct err no_fence;

	if (result != BACKEND_UNAVAILABLE || jail->network != NETWORK_OWN ||
	    fence_available(&no_fence) < 0)
		return result;
	jail->network = NETWORK_FENCED;
	result = try_backend(jail, err);
	if (result < 0)
		jail->network = NETWORK_OWN;
	return result;
}

int backend_start(struct jail *jail, struct err *err)
{
	enum backend_name wanted = jail->spec->policy->backend;

	if (wanted != BACKEND_AUTO && wanted != BACKEND_NATIVE) {
		err_set(err, "this build has only the native backend");
		return err_remedy(err, "use --backend native");
	}
	jail->backend = &backend_native;
	return try_with_either_network(jail, err) < 0 ? -1 : 0;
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
	fd_release(&jail->control);
	end_child(&jail->pid);
	fd_release(&jail->fence);
	end_child(&jail->fence_pid);
}
