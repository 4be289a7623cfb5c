#include "cli/doctor.h"

#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "cli/checklist.h"
#include "cli/doctor_backends.h"
#include "cli/doctor_clients.h"
#include "cli/doctor_kernel.h"
#include "cli/doctor_state.h"
#include "policy/audit_syslog.h"
#include "policy/keys.h"
#include "policy/load.h"

#define PLUGIN_SNIPPET PKGDATADIR "/plugstack.conf.d/sjail.conf"
#define LOADER_OUTPUT_MAX (64 << 10)
#define LOADER_TIMEOUT_MS 30000

/* Fills @policy as far as it can be, and returns whether Slurm and the state can be checked. */
static bool check_policy(struct json_object *list, const struct cli *cli, struct policy *policy)
{
	struct err err = { 0 }, again = { 0 };
	bool loaded;

	if (cli_policy(cli, policy, &err) == 0) {
		checklist_add(list, FINDING_OK, "policy", "valid, for the project %s",
			      policy->project);
		if (geteuid() != 0)
			doctor_check_backends(list, cli, policy);
		return true;
	}
	policy_free(policy);
	loaded = policy_load_state(policy, &cli->request, &again) == 0 &&
		 clients_find(policy, cli->request.env, &again) == 0;
	clients_check_env(policy);
	/* People run this in their home, which says nothing against the host. */
	if (loaded && path_within(policy->real_home, policy->real_project))
		checklist_add_err(list, FINDING_NOTE, "policy", &err);
	else
		checklist_add_err(list, FINDING_FAIL, "policy", &err);
	return loaded;
}

/* Asks the dynamic loader, as ldd(1) does. After a Slurm upgrade, the old libslurm is gone. */
static void check_program(struct json_object *list, const char *name, const char *path,
			  const char *remedy)
{
	const struct spawn spawn = { .path = path,
				     .argv = (char *[]){ (char *)path, "--help", NULL },
				     .env = (char *[]){ "LD_TRACE_LOADED_OBJECTS=1", NULL } };
	auto_strv struct strv lines = { 0 };
	auto_buf struct buf out = { 0 };
	struct err err = { 0 };

	if (spawn_capture(&spawn, &out, LOADER_OUTPUT_MAX, LOADER_TIMEOUT_MS, &err) < 0) {
		checklist_add(list, FINDING_FAIL, name, "%s", err.cause);
		checklist_fix(list, "%s", remedy);
		return;
	}
	strv_split(&lines, buf_str(&out), "\t\n");
	strv_each(line, &lines) {
		if (ends_with(*line, "not found")) {
			checklist_add(list, FINDING_FAIL, name, "%s needs %.*s, which is missing",
				      path, (int)strcspn(*line, " "), *line);
			checklist_fix(list, "%s", remedy);
			return;
		}
	}
	checklist_add(list, FINDING_OK, name, "%s", path);
}

static char *nearest_existing(const char *path)
{
	char *existing = xstrdup(path);

	while (access(existing, F_OK) < 0 && !streq(existing, "/"))
		str_replace(&existing, path_parent(existing));
	return existing;
}

static void check_state(struct json_object *list, const struct policy *policy)
{
	auto_free char *existing = nearest_existing(policy->state_dir);
	struct stat st;

	if (access(existing, W_OK | X_OK) < 0 || stat(existing, &st) < 0)
		checklist_add(list, FINDING_FAIL, "state", "cannot write %s", existing);
	else if (streq(existing, policy->state_dir) &&
		 (st.st_uid != geteuid() || st.st_mode & S_IWOTH))
		checklist_add(list, FINDING_FAIL, "state", "%s is not yours alone", existing);
	else
		existing[0] = '\0';
	if (existing[0])
		checklist_fix(list, "set state_dir to a directory of your own, with mode 0700");
	else
		checklist_add(list, FINDING_OK, "state", "%s", policy->state_dir);
}

static void check_syslog(struct json_object *list)
{
	struct err err = { 0 };

	if (audit_syslog_check(&err) < 0)
		checklist_add_err(list, FINDING_FAIL, "syslog", &err);
	else
		checklist_add(list, FINDING_OK, "syslog", "listens for the audit log's records");
}

static const char *shared_filesystem(const char *path)
{
	static const struct {
		uint32_t magic;
		const char *name;
	} kinds[] = { { 0x6969, "NFS" },	{ 0x0bd00bd0, "Lustre" }, { 0x47504653, "GPFS" },
		      { 0x19830326, "BeeGFS" }, { 0x00c36400, "Ceph" },	  { 0xaad7aaea, "PanFS" },
		      { 0x5346414f, "AFS" },	{ 0xfe534d42, "SMB" } };
	auto_free char *existing = nearest_existing(path);
	struct statfs fs;

	for (size_t i = 0; i < ARRAY_LEN(kinds) && statfs(existing, &fs) == 0; i++)
		if ((uint32_t)fs.f_type == kinds[i].magic)
			return kinds[i].name;
	return NULL;
}

static void check_shared(struct json_object *list, const char *name, const char *path,
			 const char *remedy)
{
	const char *kind = shared_filesystem(path);

	if (kind) {
		checklist_add(list, FINDING_OK, name, "%s is on %s", path, kind);
		return;
	}
	checklist_add(list, FINDING_WARN, name,
		      "the nodes need %s, which seems to be on a local disk", path);
	checklist_fix(list, "if `sjail --self-test --in-job` fails, %s", remedy);
}

static bool check_plugin(struct json_object *list, const struct policy *policy)
{
	const char *args[] = { "sbatch", "--help", NULL };
	bool required = policy->slurm.entry == ENTRY_SPANK;
	auto_buf struct buf out = { 0 };
	struct err err = { 0 };

	if (check_run_client(policy, args, &out, &err) == 0 && strstr(buf_str(&out), "--sjail")) {
		checklist_add(list, FINDING_OK, "plugin", "Slurm loads it on this host");
		return true;
	}
	checklist_add(list, required ? FINDING_FAIL : FINDING_NOTE, "plugin",
		      "Slurm does not load it on this host, %s",
		      required ? "but slurm.entry is spank" : "but jobs are jailed without it");
	checklist_fix(list,
		      "an administrator can copy " PLUGIN_SNIPPET " to Slurm's plugstack.conf.d; "
		      "see spank_sjail(8)");
	return false;
}

static void check_slurm(struct json_object *list, const struct policy *policy)
{
	static const char rebuild[] =
		"install sjail's Slurm parts, built for this release of Slurm";
	const char *version[] = { "sbatch", "--version", NULL },
		   *ping[] = { "scontrol", "ping", NULL };
	auto_free char *existing = nearest_existing(policy->state_dir);
	auto_buf struct buf out = { 0 }, answer = { 0 };
	struct err err = { 0 };

	if (!policy->slurm.enabled) {
		checklist_add(list, FINDING_NOTE, "Slurm",
			      "not found, turned off, or left out of this build");
		checklist_fix(
			list,
			"if this host has Slurm, set slurm.bindir to the directory of sbatch");
		return;
	}
	if (check_run_client(policy, version, &out, &err) != 0) {
		checklist_add(list, FINDING_FAIL, "Slurm", "%s/sbatch does not work",
			      policy->slurm.bindir);
		checklist_fix(list, "run `sbatch --version` to see why, or set slurm.bindir");
		return;
	}
	checklist_add(list, FINDING_OK, "Slurm", "%.*s, in %s", (int)strcspn(buf_str(&out), "\n"),
		      buf_str(&out), policy->slurm.bindir);
	if (check_run_client(policy, ping, &answer, &err) >= 0 && strstr(buf_str(&answer), " UP")) {
		checklist_add(list, FINDING_OK, "controller", "answers");
		if (geteuid() != 0)
			doctor_check_job_state(list, policy, existing);
	} else {
		checklist_add(list, FINDING_FAIL, "controller", "does not answer");
		checklist_fix(list, "run `scontrol ping`, and tell your administrator");
	}
	check_program(list, "chaperon", CHAPERON_PATH, rebuild);
	check_program(list, "launcher", ENTER_PATH, rebuild);
	check_program(list, "shim", SHIM_PATH, rebuild);
	if (!check_plugin(list, policy) || policy->slurm.entry == ENTRY_LAUNCHER)
		check_shared(list, "shared launcher", ENTER_PATH,
			     "install sjail there on every node");
	check_shared(list, "shared state", policy->state_dir,
		     "set state_dir to a shared directory");
	check_shared(list, "shared project", policy->real_project, "work in a shared directory");
}

int doctor_command(const struct cli *cli, struct err *err)
{
	auto_json struct json_object *list = json_object_new_array();
	auto_policy struct policy policy = { 0 };

	if (check_outside_jail(cli, err) < 0)
		return -1;
	if (geteuid() == 0) {
		checklist_add(list, FINDING_WARN, "user", "root passes checks that others may not");
		checklist_fix(list, "run this as an ordinary user");
	}
	doctor_check_kernel(list);
	check_program(list, "proxy", PROXY_PATH, "install sjail again");
	if (check_policy(list, cli, &policy)) {
		check_state(list, &policy);
		if (policy.audit.syslog)
			check_syslog(list);
		check_slurm(list, &policy);
		if (policy.slurm.enabled)
			doctor_check_clients(list, &policy, cli->request.env);
	}
	return checklist_print(cli, list, err);
}
