/* The programs that sjail puts into a jail: itself, the shims, and sjail-block. */
#include <dirent.h>
#include <fnmatch.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/blocked_commands.h"
#include "plan/draft.h"
#include "plan/git_guard.h"
#include "plan/node_ssh.h"
#include "policy/clients.h"

static const char *const small_tools[] = { "sjail-notify" };
static const char *const system_bins[] = { "/usr/bin", "/usr/sbin", "/usr/local/bin" };

static int find_own(const char *path, struct resolved *found, struct err *err)
{
	if (resolve_path(path, found) == 0)
		return 0;
	err_errno(err, "cannot find %s", path);
	return err_remedy(err, "install sjail completely, at the same place on every node");
}

static void add_command(struct draft *draft, const char *name, const char *program, const char *why)
{
	auto_free char *dest = path_join(INSIDE_BIN, name);
	auto_free char *text = path_join(INSIDE_LIBEXEC, program);

	draft_symlink(draft, dest, text, why);
}

/* Scripts may call a wrapper, or the client behind it, by its path. */
static void add_shim(struct draft *draft, const struct policy *policy, const struct resolved *shim,
		     const char *name)
{
	static const char why[] = "Slurm, through the chaperon";
	auto_strv struct strv paths = { 0 };

	clients_locate(policy, name, &paths);
	if (paths.n)
		add_command(draft, name, path_base(SHIM_PATH), why);
	strv_each(path, &paths) {
		auto_resolved struct resolved client = { 0 };

		if (resolve_path(*path, &client) < 0 || draft_hides(draft, client.real))
			continue;
		draft_keep_links(draft, &client);
		draft_bind(draft, shim->real, &shim->st, client.real, why);
	}
}

static int add_shims(struct draft *draft, struct err *err)
{
	static const char *const clients[] = { SLURM_CLIENTS };
	auto_resolved struct resolved shim = { 0 };
	auto_strv struct strv env = { 0 };
	struct policy here = *draft->policy;

	if (find_own(SHIM_PATH, &shim, err) < 0)
		return -1;
	strv_extend(&env, here.slurm.env.v);
	clients_shorten_search(draft->policy, &env);
	here.slurm.env = env;
	for (size_t i = 0; i < ARRAY_LEN(clients); i++)
		add_shim(draft, &here, &shim, clients[i]);
	return 0;
}

static void block_command(struct draft *draft, const struct resolved *blocker, const char *name,
			  bool whole, const struct rule *rule)
{
	auto_free char *dest = path_join(INSIDE_BIN, name);
	const struct plan_mount *taken = draft_find(draft, dest);

	if (streq(name, "sjail") || streq(name, ".") || streq(name, ".."))
		return;
	/* A shim is bound at its client's path, where sjail-block finds it if it is let through. */
	if (!taken || taken->kind == MOUNT_SYMLINK)
		add_command(draft, name, BLOCK_PROGRAM, "commands.block");
	for (size_t i = 0; whole && i < ARRAY_LEN(system_bins); i++) {
		auto_free char *path = path_join(system_bins[i], name);
		auto_resolved struct resolved found = { 0 };

		/* A link to a program of quite another name may serve other commands too. */
		if (resolve_path(path, &found) == 0 && S_ISREG(found.st.st_mode) &&
		    strstr(path_base(found.real), name) && !draft_hides(draft, found.real))
			draft_bind(draft, blocker->real, &blocker->st, found.real, "commands.block")
				->layer = rule->layer;
	}
}

static void list_matches(struct strv *names, const char *dir, const char *glob)
{
	DIR *stream = opendir(dir);
	const struct dirent *entry;

	while (stream && (entry = readdir(stream)))
		if (fnmatch(glob, entry->d_name, FNM_PERIOD) == 0)
			strv_push(names, entry->d_name);
	if (stream)
		closedir(stream);
}

/* The commands that @glob names, among the system's and those of the mapped software. */
static void expand_name(struct strv *names, const struct policy *policy, const char *glob)
{
	if (!strpbrk(glob, "*?[")) {
		if (glob[0])
			strv_push(names, glob);
		return;
	}
	for (size_t i = 0; i < ARRAY_LEN(system_bins); i++)
		list_matches(names, system_bins[i], glob);
	rules_each(rule, &policy->env.path)
		if (rule->real)
			list_matches(names, rule->real, glob);
	rules_each(rule, &policy->fs.ro) {
		auto_free char *bin = NULL;

		if (!rule->real || policy_jail_writes(policy, rule->real))
			continue;
		bin = path_join(rule->real, ends_with(rule->real, "bin") ? "." : "bin");
		list_matches(names, bin, glob);
	}
}

static int add_blocks(struct draft *draft, struct err *err)
{
	auto_resolved struct resolved blocker = { 0 };
	auto_buf struct buf patterns = { 0 };
	struct plan_mount *list;

	if (find_own(PKGLIBEXECDIR "/" BLOCK_PROGRAM, &blocker, err) < 0)
		return -1;
	rules_each(rule, &draft->policy->block) {
		auto_strv struct strv names = { 0 };
		bool whole;
		auto_free char *glob = block_name(rule->value, &whole);

		buf_add(&patterns, rule->value, strlen(rule->value) + 1);
		expand_name(&names, draft->policy, glob);
		strv_each(name, &names)
			block_command(draft, &blocker, *name, whole, rule);
	}
	list = draft_put(draft, MOUNT_FILE, INSIDE_DIR "/" BLOCK_FILE, "commands.block");
	list->mode = 0444;
	buf_add(&list->data, patterns.data, patterns.len);
	return 0;
}

static void add_dns_clients(struct draft *draft)
{
	static const char *const names[] = { "dig", "host", "nslookup" };

	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		auto_free char *real = path_join("/usr/bin", names[i]);
		auto_free char *dest = path_join(INSIDE_BIN, names[i]);

		if (!draft_find(draft, dest) && access(real, X_OK) == 0)
			add_command(draft, names[i], "sjail-dns", "asks the fence, over TCP");
	}
}

int draft_commands(struct draft *draft, struct err *err)
{
	auto_resolved struct resolved libexec = { 0 };
	auto_resolved struct resolved sjail = { 0 };

	if (find_own(PKGLIBEXECDIR, &libexec, err) < 0 || find_own(SJAIL_PATH, &sjail, err) < 0)
		return -1;
	draft_bind(draft, libexec.real, &libexec.st, INSIDE_LIBEXEC, "sjail");
	draft_bind(draft, sjail.real, &sjail.st, INSIDE_BIN "/sjail", "sjail");
	for (size_t i = 0; i < ARRAY_LEN(small_tools); i++) {
		auto_free char *path = path_join(libexec.real, small_tools[i]);

		if (access(path, X_OK) == 0)
			add_command(draft, small_tools[i], small_tools[i], "sjail");
	}
	if (draft->policy->slurm.enabled && add_shims(draft, err) < 0)
		return -1;
	if (draft->policy->block.n && add_blocks(draft, err) < 0)
		return -1;
	draft_git_guard(draft);
	draft_node_ssh(draft);
	if (draft->plan->network == PLAN_NET_FENCED)
		add_dns_clients(draft);
	return 0;
}
