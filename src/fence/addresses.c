#include "fence/addresses.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/utsname.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "fence/nodes.h"
#include "policy/state_call.h"

#define ADDRESSES_DIR "addresses-2"

/* On the heap, since a call that waits for a file server may be left behind. */
struct visit {
	const struct policy *policy;
	char *ending; /* "@HOST" */
	struct strv own, listed;
};

static void visit_free(void *context)
{
	struct visit *visit = context;

	free(visit->ending);
	strv_free(&visit->own);
	strv_free(&visit->listed);
	free(visit);
}

static void list(void *context)
{
	struct visit *visit = context;
	auto_free char *path = path_join(visit->policy->project_state, ADDRESSES_DIR);
	/* NFS remembers that a name was absent until its directory is opened. */
	auto_fd int parent = open(visit->policy->project_state, O_RDONLY | O_CLOEXEC);
	DIR *stream = parent < 0 ? NULL : opendir(path);
	const struct dirent *entry;

	while (stream && (entry = readdir(stream)))
		if (strchr(entry->d_name, '@'))
			strv_push(&visit->listed, entry->d_name);
	if (stream)
		closedir(stream);
}

static void update(void *context)
{
	struct visit *visit = context;
	struct err ignored;
	auto_free char *path = policy_state_subdir(visit->policy, ADDRESSES_DIR, &ignored);
	auto_fd int dir = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;

	list(visit);
	strv_each(name, &visit->listed)
		if (ends_with(*name, visit->ending) && !strv_has(&visit->own, *name))
			(void)unlinkat(dir, *name, 0);
	strv_each(name, &visit->own) {
		auto_fd int file = -1;

		if (!strv_has(&visit->listed, *name))
			file = openat(dir, *name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	}
}

void addresses_publish(const struct fence_spec *spec)
{
	static atomic_bool done;
	const char *node = spec->in_job ? env_get(spec->helper_env, "SLURMD_NODENAME") : NULL;
	auto_places struct places own = { 0 };
	struct utsname host;
	struct visit *visit;
	struct err ignored;

	if (spec->private || atomic_exchange(&done, true) || uname(&host) < 0 ||
	    nodes_list_own(spec, &own, &ignored) < 0)
		return;
	visit = xcalloc(1, sizeof(*visit));
	visit->policy = spec->policy;
	visit->ending = xasprintf("@%s", node ?: host.nodename);
	places_each(place, &own)
	{
		enum address_class class = address_classify(&place->address);
		char address[INET6_ADDRSTRLEN];

		address_format(&place->address, address);
		if (class == ADDRESS_PUBLIC || class == ADDRESS_PRIVATE)
			strv_pushf(&visit->own, "%s%s", address, visit->ending);
	}
	if (state_call(spec->policy, update, visit_free, visit, &ignored) == 0)
		visit_free(visit);
}

int addresses_list(const struct fence_spec *spec, struct buf *lines, struct err *err)
{
	struct visit *visit = xcalloc(1, sizeof(*visit));

	visit->policy = spec->policy;
	if (state_call(spec->policy, list, visit_free, visit, err) < 0)
		return -1;
	strv_each(name, &visit->listed)
		buf_addf(lines, "%s\n", *name);
	visit_free(visit);
	return 0;
}
