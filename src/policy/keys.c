#include "policy/keys.h"

#include <ctype.h>

#include "base/mem.h"
#include "base/text.h"
#include "policy/hostrule.h"

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"

static const struct choice home_modes[] = {
	{ "private", 1 }, { "tmpfs", 0 }, { "read", 2 }, { 0 }
};
static const struct choice tools_modes[] = {
	{ "default", 1 }, { "minimal", 0 }, { "full", 2 }, { 0 }
};
static const struct choice env_modes[] = { { "filter", 1 }, { "clear", 0 }, { 0 } };
static const struct choice net_modes[] = {
	{ "proxy", 1 }, { "none", 0 }, { "cluster", 2 }, { "host", 3 }, { 0 }
};
static const struct choice scopes[] = { { "project", 1 }, { "jail", 0 }, { "user", 2 }, { 0 } };
static const struct choice entry_modes[] = {
	{ "auto", 0 }, { "spank", 0 }, { "launcher", 0 }, { 0 }
};
static const struct choice epilog_texts[] = {
	{ "auto", 0 }, { "expected", 0 }, { "none", 0 }, { 0 }
};
static const struct choice seccomp_profiles[] = {
	{ "default", 1 }, { "strict", 0 }, { "nested", 2 }, { 0 }
};
static const struct choice checkpoint_modes[] = {
	{ "agents", 1 }, { "always", 0 }, { "never", 2 }, { 0 }
};
#define BACKEND_CHOICE(ID, name) { #name, 0 },
static const struct choice backends[] = { { "auto", 0 }, BACKEND_ROWS(BACKEND_CHOICE){ 0 } };

static bool made_of(const char *text, const char *allowed)
{
	return !text[strspn(text, allowed)];
}

static int check_variable(const char *value, struct err *err)
{
	if (!isdigit((unsigned char)value[0]) && made_of(value, LETTERS DIGITS "_"))
		return 0;
	return err_set(err, "\"%s\" is not the name of a variable", value);
}

static int check_variable_glob(const char *value, struct err *err)
{
	if (!strpbrk(value, "= $"))
		return 0;
	err_set(err, "\"%s\" is not the name of a variable, or a pattern of names", value);
	return err_remedy(err, "write the bare name; env.set gives a variable a value");
}

static int check_word(const char *value, struct err *err)
{
	if (value[0] != '-' && !strpbrk(value, " ,"))
		return 0;
	err_set(err, "\"%s\" is not one name", value);
	return err_remedy(err, "give each name a string of its own, with no leading dash");
}

static int check_group(const char *value, struct err *err)
{
	return strpbrk(value, ",:") ? err_set(err, "\"%s\" is not one name", value) : 0;
}

static int check_spank_option(const char *value, struct err *err)
{
	const char *rest = value + strspn(value, LETTERS DIGITS "_-.");

	if (isalnum((unsigned char)value[0]) && (!*rest || streq(rest, "=") || streq(rest, "[=]")))
		return 0;
	err_set(err, "\"%s\" does not describe an option", value);
	return err_remedy(err, "write \"name\", \"name=\" or \"name[=]\", with no leading dashes");
}

static int check_proxy_url(const char *value, struct err *err)
{
	/* A policy travels with each job, where others can read it. */
	if (strchr(value, '@')) {
		err_set(err, "the URL holds a login");
		return err_remedy(err, "put it in https_proxy outside the jail instead");
	}
	if (starts_with(value, "http://") && value[strlen("http://")])
		return 0;
	err_set(err, "not the URL of an HTTP proxy");
	return err_remedy(err, "write it as http://proxy.example.org:3128");
}

#define BACKEND_WORD(ID, name) " " #name

static int check_backend(const char *value, struct err *err)
{
	for (const struct choice *choice = backends + 1; choice->name; choice++)
		if (streq(choice->name, value))
			return 0;
	err_set(err, "\"%s\" is not a backend", value);
	return err_remedy(err, "use one of:%s", BACKEND_ROWS(BACKEND_WORD));
}

/* Each row has one of these three, so that no new key can leave the question open. */
#define NARROWS 0, .gets_round = NULL
#define NEITHER 0, .gets_round = NULL
#define WIDENS(...) KEY_WIDENS, .gets_round = ((const char *const[]){ __VA_ARGS__, NULL })
#define NO_OTHER_RULE NULL
#define BY_ENTRY NULL
#define HOST_RULES "network.allow", "network.deny", "network.direct"

#define ROW(name_, type_, field, flags_, effect, ...)                                           \
	{                                                                                       \
		.name = (name_), .type = KEY_##type_, .offset = offsetof(struct policy, field), \
		.flags = (flags_) | effect, .doc = __VA_ARGS__                                  \
	}
#define DENY (KEY_DENIES | KEY_PROJECT)
#define LIMIT(name, field, doc) ROW(name, NUMBER, field, KEY_PROJECT, NARROWS, doc, .initial = -1)
#define ONLY(name, field, doc) \
	ROW(name, LIST, field, KEY_ONLY | KEY_PROJECT, NARROWS, doc, .check = check_word)
#define FACT(field, type, flags) ROW(#field, type, field, KEY_INTERNAL | (flags), NEITHER, NULL)

/* clang-format off */
const struct key policy_keys[] = {
	ROW("filesystem.ro", LIST, fs.ro, KEY_PATH, WIDENS(BY_ENTRY),
	    "Paths that are visible, read-only."),
	ROW("filesystem.rw", LIST, fs.rw, KEY_PATH, WIDENS(BY_ENTRY),
	    "Paths that are writable, beside the project."),
	ROW("filesystem.hide", LIST, fs.hide, KEY_PATH | DENY, NARROWS,
	    "Paths that are covered, though a tree around them is visible."),
	ROW("filesystem.protect", LIST, fs.protect, KEY_PATH | DENY, NARROWS,
	    "Paths that stay read-only within a writable tree."),
	ROW("filesystem.unprotect", LIST, fs.unprotect, KEY_PATH, WIDENS(BY_ENTRY),
	    "Protected paths that become writable again."),
	ROW("filesystem.devices", LIST, fs.devices, KEY_PATH, WIDENS(BY_ENTRY),
	    "Devices that pass, beside GPUs and fabrics."),
	ROW("filesystem.copy", LIST, fs.copy, KEY_PATH, WIDENS(BY_ENTRY),
	    "Files of the real home that come into the jail's home as copies."),
	ROW("filesystem.home", CHOICE, fs.home, KEY_PROJECT,
	    WIDENS("filesystem.hide", "filesystem.ro"),
	    "The home: one kept for each project, an empty one, or the real one read-only.",
	    .choices = home_modes, .harmless = HOME_PRIVATE),
	ROW("filesystem.host_tmp", BOOL, fs.host_tmp, KEY_PROJECT,
	    WIDENS("filesystem.rw", "deny_rw"), "Share the host's /tmp."),
	ROW("filesystem.ssh_agent", BOOL, fs.ssh_agent, KEY_PROJECT, WIDENS(NO_OTHER_RULE),
	    "Let the jail use the SSH agent."),
	ROW("tools", CHOICE, tools, KEY_PROJECT, WIDENS(NO_OTHER_RULE),
	    "The software that is mapped: what is on PATH, system directories only, or all of the "
	    "site's.", .choices = tools_modes),
	ROW("containers", BOOL, containers, KEY_PROJECT, WIDENS("seccomp.profile"),
	    "Let unprivileged Apptainer and Charliecloud run: allow namespaces, mounts and /dev/fuse."),
	ROW("modules", LIST, modules, 0, NEITHER, "Environment modules to load at start, inside.",
	    .check = check_word),

	ROW("env.mode", CHOICE, env.mode, KEY_PROJECT, WIDENS(NO_OTHER_RULE),
	    "Drop the variables that look secret, or all that are not listed.", .choices = env_modes),
	ROW("env.pass", LIST, env.pass, 0, WIDENS(BY_ENTRY),
	    "Variables to let in, as names or globs.",
	    .check = check_variable_glob),
	ROW("env.drop", LIST, env.drop, DENY, NARROWS, "Variables to keep out, as names or globs.",
	    .check = check_variable_glob),
	ROW("env.set", MAP, env.set, 0, WIDENS(BY_ENTRY),
	    "Variables to set. Values are taken literally.",
	    .check = check_variable),
	ROW("env.path", LIST, env.path, KEY_PATH, WIDENS(BY_ENTRY),
	    "Directories to put on PATH and map read-only."),

	ROW("network.mode", CHOICE, net.mode, KEY_PROJECT, WIDENS(HOST_RULES),
	    "What the jail can reach.",
	    .choices = net_modes, .harmless = NET_CLUSTER),
	ROW("network.allow", LIST, net.allow, KEY_HOST, WIDENS(BY_ENTRY),
	    "Hosts that the proxy connects to, each with any methods and paths that limit it.",
	    .check = hostrule_check_allow),
	ROW("network.deny", LIST, net.deny, KEY_HOST | DENY, NARROWS,
	    "Hosts that are refused, even if allowed.",
	    .check = hostrule_check),
	ROW("network.direct", LIST, net.direct, KEY_HOST, WIDENS(BY_ENTRY),
	    "Hosts that jails and jobs reach without the proxy, such as licence servers.",
	    .check = hostrule_check_direct),
	ROW("network.ca_file", TEXT, net.ca_file, KEY_PATH, WIDENS(NO_OTHER_RULE),
	    "Further certificate authorities that the proxy trusts."),
	ROW("network.upstream", TEXT, net.upstream, 0, WIDENS(NO_OTHER_RULE),
	    "The URL of the site's own proxy.",
	    .check = check_proxy_url),
	ROW("network.unfenced_jobs", BOOL, net.unfenced_jobs, KEY_PROJECT, WIDENS(HOST_RULES),
	    "Give jobs the node's whole network on old kernels, so that static programs work."),
	ROW("credentials", OBJECTS, credentials, 0, WIDENS(NO_OTHER_RULE),
	    "Secrets that the proxy adds to requests."),

	ROW("slurm.enabled", BOOL, slurm.enabled, KEY_PROJECT, WIDENS(NO_OTHER_RULE),
	    "Offer Slurm's commands, if the host has them.", .initial = true),
	ROW("slurm.scope", CHOICE, slurm.scope, KEY_PROJECT, WIDENS(NO_OTHER_RULE),
	    "Whose jobs the jail can see and control.", .choices = scopes),
	ROW("slurm.entry", CHOICE, slurm.entry, 0, NEITHER,
	    "How a job enters the jail on its node.",
	    .choices = entry_modes),
	ROW("slurm.epilog_text", CHOICE, slurm.epilog_text, 0, NEITHER,
	    "Whether the site adds text to a batch job's log after the job.",
	    .choices = epilog_texts),
	ROW("slurm.bindir", TEXT, slurm.bindir, KEY_PATH, WIDENS(NO_OTHER_RULE),
	    "The directory of Slurm's real clients, if PATH does not lead to it."),
	ROW("slurm.options", LIST, slurm.options, 0, WIDENS(NO_OTHER_RULE),
	    "Options of the site's SPANK plugins to let through: name, name= or name[=].",
	    .check = check_spank_option),
	ROW("slurm.mail", LIST, slurm.mail, 0, WIDENS(NO_OTHER_RULE),
	    "Addresses for --mail-user, beside the user's own.",
	    .check = check_word),
	ROW("slurm.clusters", LIST, slurm.clusters, 0, WIDENS(NO_OTHER_RULE),
	    "Clusters to allow, beside the local one.",
	    .check = check_word),
	ROW("slurm.scratch", LIST, slurm.scratch, 0,
	    WIDENS("filesystem.rw", "filesystem.hide", "deny_rw"),
	    "Variables that name a per-job directory of the site's, which the job may write.",
	    .check = check_variable),
	ROW("slurm.pass_env", LIST, slurm.pass_env, 0, WIDENS(NO_OTHER_RULE),
	    "Variables of the shell that starts sjail to hand to the site's wrappers and hooks.",
	    .check = check_variable_glob),
	ONLY("slurm.limits.partitions", slurm.limits.partitions, "The only partitions to allow."),
	ONLY("slurm.limits.accounts", slurm.limits.accounts, "The only accounts to allow."),
	ONLY("slurm.limits.qos", slurm.limits.qos, "The only QOS to allow."),
	LIMIT("slurm.limits.nodes", slurm.limits.nodes, "Most nodes for one job."),
	LIMIT("slurm.limits.cpus", slurm.limits.cpus, "Most CPUs for one job."),
	LIMIT("slurm.limits.gpus", slurm.limits.gpus, "Most GPUs for one job."),
	LIMIT("slurm.limits.memory_mb", slurm.limits.memory_mb, "Most memory for one job, in MiB."),
	LIMIT("slurm.limits.time_minutes", slurm.limits.time_minutes, "Longest time limit of a job."),
	LIMIT("slurm.limits.array_size", slurm.limits.array_size, "Most tasks in one job array."),
	LIMIT("slurm.limits.queued_jobs", slurm.limits.queued_jobs,
	      "Most jobs that the project has in the queue."),
	LIMIT("slurm.limits.cpu_hours_per_day", slurm.limits.cpu_hours_per_day,
	      "Most CPU-hours for the project in a day."),
	LIMIT("slurm.limits.gpu_hours_per_day", slurm.limits.gpu_hours_per_day,
	      "Most GPU-hours for the project in a day."),
	LIMIT("slurm.limits.per_user.queued_jobs", slurm.limits.per_user.queued_jobs,
	      "Most jailed jobs that the user has in the queue, from all projects."),
	LIMIT("slurm.limits.per_user.cpu_hours_per_day", slurm.limits.per_user.cpu_hours_per_day,
	      "Most CPU-hours in a day for the user's jailed jobs, from all projects."),
	LIMIT("slurm.limits.per_user.gpu_hours_per_day", slurm.limits.per_user.gpu_hours_per_day,
	      "Most GPU-hours in a day for the user's jailed jobs, from all projects."),
	LIMIT("slurm.limits.requests_per_minute", slurm.limits.requests_per_minute,
	      "Most Slurm commands in a minute."),

	ROW("seccomp.profile", CHOICE, seccomp.profile, KEY_PROJECT, WIDENS("containers"),
	    "The set of system calls.",
	    .choices = seccomp_profiles),
	ROW("seccomp.deny", LIST, seccomp.deny, DENY, NARROWS, "Further system calls to refuse.",
	    .check = check_word),
	ROW("commands.block", LIST, block, DENY, NARROWS,
	    "Commands to refuse, as globs. Mailers are on the list from the start."),
	LIMIT("limits.processes", limits.processes, "Most processes in the jail."),
	LIMIT("limits.memory_mb", limits.memory_mb, "Most memory of each process, in MiB."),
	LIMIT("limits.login.processes", limits.login.processes,
	      "Most processes in the jail, but not in its jobs."),
	LIMIT("limits.login.memory_mb", limits.login.memory_mb,
	      "Most memory of each process, in MiB, but not in jobs."),
	ROW("backend", CHOICE, backend, 0, NEITHER, "What builds the jail.", .choices = backends),
	ROW("accept_gaps", LIST, accept_gaps, 0,
	    WIDENS("filesystem.*", "network.*", "seccomp.*", "limits.*", "deny_rw"),
	    "Promises that may go unkept on an old or restricted host.",
	    .check = check_word),
	ROW("requests.notify", TEXT, notify, KEY_PATH, WIDENS(NO_OTHER_RULE),
	    "A program that is run, outside the jail, when the jail asks for a grant."),
	ROW("audit.syslog", BOOL, audit.syslog, KEY_RISING, NEITHER,
	    "Also send audit records to syslog."),
	ROW("audit.keep_days", NUMBER, audit.keep_days, KEY_RISING, NEITHER,
	    "Days to keep audit records; null keeps them for ever.", .initial = 90),
	ROW("checkpoint.mode", CHOICE, checkpoint.mode, 0, NEITHER,
	    "Which runs start with a checkpoint, for --diff and --undo.", .choices = checkpoint_modes),
	ROW("checkpoint.seconds", NUMBER, checkpoint.seconds, 0, NEITHER,
	    "Most time for a checkpoint.", .initial = 60),
	ROW("checkpoint.files", NUMBER, checkpoint.files, 0, NEITHER,
	    "Most files and directories in a checkpoint.", .initial = 2000000),
	ROW("checkpoint.file_mb", NUMBER, checkpoint.file_mb, 0, NEITHER,
	    "Largest file to copy, in MiB; larger ones are linked.", .initial = 256),
	ROW("checkpoint.total_mb", NUMBER, checkpoint.total_mb, 0, NEITHER,
	    "Most copied content in a checkpoint, in MiB.", .initial = 2048),
	ROW("checkpoint.keep", NUMBER, checkpoint.keep, 0, NEITHER,
	    "Most runs of a project whose checkpoints are kept.", .initial = 20),
	ROW("checkpoint.keep_days", NUMBER, checkpoint.keep_days, 0, NEITHER,
	    "Days to keep a checkpoint.", .initial = 14),
	ROW("agent.skip_permissions", BOOL, agent.skip_permissions, KEY_PROJECT,
	    WIDENS(NO_OTHER_RULE),
	    "Start an agent with its own permission prompts off.", .initial = true),
	ROW("state_dir", TEXT, state_dir, KEY_PATH | KEY_REQUIRED, NEITHER,
	    "Where private homes, job records and logs are kept. The nodes must share it."),

	ROW("project_roots", LIST, site.project_roots, KEY_PATH | KEY_ENFORCE, NARROWS,
	    "Every project must lie within one of these."),
	ROW("deny_rw", LIST, site.deny_rw, KEY_PATH | KEY_DENIES | KEY_ENFORCE, NARROWS,
	    "No writable tree, the project included, may overlap these."),
	ROW("backends", LIST, backends, KEY_ENFORCE, NARROWS, "The only ways to build a jail.",
	    .check = check_backend),
	ROW("barred.users", LIST, site.barred_users, KEY_DENIES | KEY_ENFORCE, NARROWS,
	    "Users who may not use sjail.", .check = check_group),
	ROW("barred.groups", LIST, site.barred_groups, KEY_DENIES | KEY_ENFORCE, NARROWS,
	    "Unix groups whose members may not use sjail.", .check = check_group),
	ROW("jobs.users", LIST, site.users, KEY_DENIES | KEY_ENFORCE, NARROWS,
	    "Users whose every job runs in a jail.", .check = check_group),
	ROW("jobs.groups", LIST, site.groups, KEY_DENIES | KEY_ENFORCE, NARROWS,
	    "Unix groups whose members' every job runs in a jail.", .check = check_group),
	ROW("jobs.accounts", LIST, site.accounts, KEY_DENIES | KEY_ENFORCE, NARROWS,
	    "Accounts whose every job runs in a jail.", .check = check_word),
	ROW("jobs.partitions", LIST, site.partitions, KEY_DENIES | KEY_ENFORCE, NARROWS,
	    "Partitions whose every job runs in a jail.", .check = check_word),
	ROW("jobs.qos", LIST, site.qos, KEY_DENIES | KEY_ENFORCE, NARROWS,
	    "QOS whose every job runs in a jail.", .check = check_word),

	FACT(uid, ID, KEY_REQUIRED),
	FACT(gid, ID, KEY_REQUIRED),
	FACT(user, TEXT, KEY_REQUIRED),
	FACT(shell, TEXT, KEY_REQUIRED),
	FACT(home, TEXT, KEY_PATH | KEY_REQUIRED),
	FACT(real_home, TEXT, KEY_PATH | KEY_REQUIRED),
	FACT(account_home, TEXT, KEY_PATH | KEY_REQUIRED),
	FACT(project, TEXT, KEY_PATH | KEY_REQUIRED),
	FACT(real_project, TEXT, KEY_PATH | KEY_REQUIRED),
	FACT(jail_id, TEXT, KEY_REQUIRED),
	FACT(submit_host, TEXT, KEY_REQUIRED),
	FACT(user_config, TEXT, KEY_PATH | KEY_REQUIRED),
	FACT(project_state, TEXT, KEY_PATH | KEY_REQUIRED),
	FACT(fs.stand_ins, LIST, 0),
	FACT(fs.project_code, LIST, 0),
	FACT(fs.device_ceiling, LIST, 0),
	FACT(fs.has_device_ceiling, BOOL, 0),
	FACT(net.allow_ceiling, LIST, 0),
	FACT(net.has_allow_ceiling, BOOL, 0),
	FACT(slurm.env, STRINGS, 0),
	FACT(slurm.ungranted, LIST, 0),
	FACT(agent.name, TEXT, 0),
	FACT(agent.section, JSON, 0),
	FACT(sources, LIST, 0),
	{ 0 },
};
/* clang-format on */

const struct key *key_find(const char *name)
{
	keys_each(key)
		if (streq(key->name, name))
			return key;
	return NULL;
}

bool key_is_scalar(const struct key *key)
{
	return key->type == KEY_BOOL || key->type == KEY_NUMBER || key->type == KEY_CHOICE ||
	       key->type == KEY_TEXT;
}

bool key_is_section(const char *name)
{
	keys_each(key)
		if (!(key->flags & KEY_INTERNAL) && starts_with(key->name, name) &&
		    key->name[strlen(name)] == '.')
			return true;
	return false;
}

#define COMPARED_MAX 64

/* The edit distance between the first COMPARED_MAX bytes of each, ignoring case. */
static size_t distance(const char *a, const char *b)
{
	size_t rows = strnlen(a, COMPARED_MAX), columns = strnlen(b, COMPARED_MAX);
	size_t cost[COMPARED_MAX + 1];

	for (size_t j = 0; j <= COMPARED_MAX; j++)
		cost[j] = j;
	for (size_t i = 0; i < rows; i++) {
		size_t diagonal = cost[0]++;

		for (size_t j = 0; j < columns; j++) {
			size_t change = diagonal + (tolower((unsigned char)a[i]) != b[j]);
			size_t gap = (cost[j] < cost[j + 1] ? cost[j] : cost[j + 1]) + 1;

			diagonal = cost[j + 1];
			cost[j + 1] = change < gap ? change : gap;
		}
	}
	return cost[columns];
}

static const char *last_word(const char *name)
{
	const char *dot = strrchr(name, '.');

	return dot ? dot + 1 : name;
}

char *key_nearest(const char *name, bool enforce, const char *const *others)
{
	auto_strv struct strv names = { 0 };
	const char *best = NULL;
	size_t least = SIZE_MAX;

	strv_extend(&names, (char *const *)others);
	keys_each(key) {
		if (key->flags & KEY_INTERNAL || (key->flags & KEY_ENFORCE && !enforce))
			continue;
		strv_push(&names, key->name);
		for (const char *dot = key->name; (dot = strchr(dot, '.')); dot++)
			strv_take(&names, xstrndup(key->name, (size_t)(dot - key->name)));
	}
	strv_each(known, &names) {
		size_t score = 2 * distance(name, *known);

		/* The right word in the wrong section is nearly as likely as a slip of one key. */
		if (score > 3 && streq(last_word(name), last_word(*known)))
			score = 3;
		if (score < least) {
			least = score;
			best = *known;
		}
	}
	return xstrdup(best);
}

char *key_choices_text(const struct key *key)
{
	struct buf text = { 0 };

	for (const struct choice *choice = key->choices; choice->name; choice++) {
		if (choice != key->choices)
			buf_add_str(&text, choice[1].name ? ", " : " or ");
		buf_add_str(&text, choice->name);
	}
	return buf_take(&text);
}

int64_t key_get(const struct policy *policy, const struct key *key)
{
	if (key->type == KEY_BOOL)
		return *KEY_FIELD(const bool, policy, key);
	if (key->type == KEY_NUMBER)
		return *KEY_FIELD(const int64_t, policy, key);
	return *KEY_FIELD(const unsigned int, policy, key);
}

void key_put(struct policy *policy, const struct key *key, int64_t value)
{
	if (key->type == KEY_BOOL)
		*KEY_FIELD(bool, policy, key) = value;
	else if (key->type == KEY_NUMBER)
		*KEY_FIELD(int64_t, policy, key) = value;
	else
		*KEY_FIELD(unsigned int, policy, key) = (unsigned int)value;
}

bool key_within(const struct key *key, int64_t value, int64_t bound)
{
	if (value == bound)
		return true;
	if (key->type == KEY_CHOICE)
		return key->choices[value].rank < key->choices[bound].rank;
	/* As unsigned, "no limit" is the largest number. */
	return ((uint64_t)value > (uint64_t)bound) == !!(key->flags & KEY_RISING);
}
