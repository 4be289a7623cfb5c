/*
 * A host's addresses are a line {"host": NAME, "addresses": [...]}, and its last line counts. Hosts
 * append to one of a few files, so that a wide job neither makes a file for each node nor queues at
 * one. A host that gets no turn there writes GROUP.HOST, which overrules it, until it has had one.
 */
#include "fence/addresses.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/utsname.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "base/turn.h"
#include "fence/nodes.h"
#include "policy/state.h"
#include "policy/state_call.h"

#define ADDRESSES_DIR "addresses-3"
#define FILE_BYTES_MAX (16U << 20)

/* On the heap, since a call that waits for a file server may be left behind. */
struct visit {
	const struct policy *policy;
	char *host;
	struct strv own;
	struct json_object *told; /* each host's last line, by its name */
};

static struct visit *visit_new(const struct policy *policy)
{
	struct visit *visit = xcalloc(1, sizeof(*visit));

	visit->policy = policy;
	visit->told = json_object_new_object();
	return visit;
}

static void visit_free(void *context)
{
	struct visit *visit = context;

	free(visit->host);
	strv_free(&visit->own);
	json_object_put(visit->told);
	free(visit);
}

static void read_file(struct visit *visit, int dir, const char *name)
{
	const char *dot = strchr(path_base(name), '.');
	auto_strv struct strv lines = { 0 };
	auto_buf struct buf text = { 0 };
	struct err ignored;

	if (file_read(dir, name, &text, FILE_BYTES_MAX) == 0)
		strv_split(&lines, buf_str(&text), "\n");
	strv_each(line, &lines) {
		auto_json struct json_object *told = json_parse(*line, strlen(*line), &ignored);
		const char *host = json_get_str(told, "host");

		/* Any other name is that of a file whose writing was cut short. */
		if (host && (!dot || streq(dot + 1, host)))
			json_object_object_add(visit->told, host, take_ptr(&told));
	}
}

static int is_file_name(const struct dirent *entry)
{
	return entry->d_name[0] != '.' && entry->d_type != DT_DIR;
}

static void list(void *context)
{
	struct visit *visit = context;
	auto_fd int dir = file_open_fresh(visit->policy->project_state, "/" ADDRESSES_DIR,
					  O_RDONLY | O_DIRECTORY);
	struct dirent **entries = NULL;
	int count = dir < 0 ? 0 : scandirat(dir, ".", &entries, is_file_name, alphasort);

	for (int i = 0; i < count; i++) {
		read_file(visit, dir, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
}

/* One of 16. Hosts that differ only in two last digits share one, so most jobs have few to read. */
static char *group_of(const char *host)
{
	auto_free char *stem = xstrdup(host), *hash = NULL;
	size_t length = strlen(stem);

	for (int i = 0; i < 2 && length && isdigit((unsigned char)stem[length - 1]); i++)
		stem[--length] = '\0';
	hash = state_hash(stem);
	return xstrdup(hash + strlen(hash) - 1);
}

static void update(void *context)
{
	struct visit *visit = context;
	struct err ignored;
	auto_free char *dir = policy_state_subdir(visit->policy, ADDRESSES_DIR, &ignored);
	auto_json struct json_object *line = json_object_new_object();
	auto_free char *group = group_of(visit->host);
	auto_free char *common = NULL, *own = NULL;
	const char *text;

	if (!dir)
		return;
	common = path_join(dir, group);
	own = xasprintf("%s.%s", common, visit->host);
	json_add_str(line, "host", visit->host);
	json_add_strv(line, "addresses", &visit->own);
	text = json_text(line);
	read_file(visit, AT_FDCWD, common);
	if (json_object_equal(line, json_get(visit->told, visit->host, json_type_object)) ||
	    turn_append(common, text) == 0)
		(void)unlink(own);
	else
		(void)file_replace(AT_FDCWD, own, text, strlen(text), 0600);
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
	visit = visit_new(spec->policy);
	visit->host = xstrdup(node ?: host.nodename);
	places_each(place, &own)
	{
		enum address_class class = address_classify(&place->address);
		char address[INET6_ADDRSTRLEN];

		address_format(&place->address, address);
		if (class == ADDRESS_PUBLIC || class == ADDRESS_PRIVATE)
			strv_push(&visit->own, address);
	}
	if (state_call(spec->policy, update, visit_free, visit, &ignored) == 0)
		visit_free(visit);
}

int addresses_list(const struct fence_spec *spec, struct buf *lines, struct err *err)
{
	struct visit *visit = visit_new(spec->policy);

	if (state_call(spec->policy, list, visit_free, visit, err) < 0)
		return -1;
	json_object_object_foreach(visit->told, host, line) {
		auto_strv struct strv addresses = { 0 };

		json_get_strv(line, "addresses", &addresses);
		strv_each(address, &addresses)
			buf_addf(lines, "%s@%s\n", *address, host);
	}
	visit_free(visit);
	return 0;
}
