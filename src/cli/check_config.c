#include "cli/check_config.h"

#include <seccomp.h>
#include <unistd.h>

#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/checklist.h"
#include "policy/document.h"
#include "policy/enforce.h"
#include "policy/keys.h"
#include "policy/load.h"
#include "policy/merge.h"
#include "policy/profile.h"
#include "policy/state.h"
#include "policy/state_place.h"

static int choose_layer(const struct cli *cli, const char *path, struct json_object *document,
			enum layer *layer, struct err *err)
{
	static const enum layer files[] = { LAYER_SITE, LAYER_USER, LAYER_PROJECT, LAYER_PROFILE };
	const char *wanted = json_get_str(cli->extra, "as");
	auto_free char *directory = path_parent(path);

	for (size_t i = 0; wanted && i < ARRAY_LEN(files); i++) {
		*layer = files[i];
		if (streq(wanted, policy_layer_name(*layer)))
			return 0;
	}
	if (wanted) {
		err_set(err, "--as cannot be \"%s\"", wanted);
		return err_remedy(err, "choose one of site|user|project|profile");
	}
	if (streq(path_base(path), PROJECT_CONFIG))
		*layer = LAYER_PROJECT;
	else if (streq(path_base(directory), "profiles"))
		*layer = LAYER_PROFILE;
	else if (streq(path_base(path), "config.json"))
		*layer = LAYER_USER;
	else if (starts_with(path_base(path), "policy") ||
		 json_get(document, "enforce", json_type_object))
		*layer = LAYER_SITE;
	else
		*layer = LAYER_USER;
	return 0;
}

static int check_syscalls(const struct rules *list, struct err *err)
{
	rules_each(rule, list) {
		if (seccomp_syscall_resolve_name(rule->value) != __NR_SCMP_ERROR)
			continue;
		err_set(err, "%s: seccomp.deny: \"%s\" is not a system call", rule->origin,
			rule->value);
		return err_remedy(err, "`sjail --list-syscalls` names them");
	}
	return 0;
}

static void advise_on_budget(struct json_object *list, const char *key, int64_t project,
			     int64_t user)
{
	if (project <= 0 || user >= 0)
		return;
	checklist_add(list, FINDING_WARN, "enforce",
		      "slurm.limits.%s is for each project, and a user can have many", key);
	checklist_fix(list, "add enforce.slurm.limits.per_user.%s", key);
}

/* What is valid, but probably not what the administrator meant. */
static void advise(struct json_object *list, const struct policy *site)
{
	const struct slurm_limits *limits = &site->slurm.limits;

	advise_on_budget(list, "queued_jobs", limits->queued_jobs, limits->per_user.queued_jobs);
	advise_on_budget(list, "cpu_hours_per_day", limits->cpu_hours_per_day,
			 limits->per_user.cpu_hours_per_day);
	advise_on_budget(list, "gpu_hours_per_day", limits->gpu_hours_per_day,
			 limits->per_user.gpu_hours_per_day);
	if (policy_source(site, "filesystem.rw") && !policy_source(site, "project_roots")) {
		checklist_add(list, FINDING_WARN, "enforce",
			      "filesystem.rw is capped, but any directory can still be a project");
		checklist_fix(list, "add enforce.project_roots");
	}
	if (policy_source(site, "project_roots") && !policy_source(site, "filesystem.rw")) {
		checklist_add(list, FINDING_WARN, "enforce",
			      "projects are restricted, but --rw can still name any directory");
		checklist_fix(list, "add enforce.filesystem.rw");
	}
	if (site->env.mode == ENV_CLEAR && !policy_source(site, "env.pass")) {
		checklist_add(list, FINDING_WARN, "enforce",
			      "env.mode is clear, but env.pass can still let any variable in");
		checklist_fix(list, "add enforce.env.pass");
	}
	if (policy_source(site, "project_roots") && !site->site.project_roots.n) {
		checklist_add(list, FINDING_WARN, "enforce",
			      "project_roots is empty, so no jail can start");
		checklist_fix(list, "name a directory, or remove the key");
	}
}

static int check_site(struct json_object *list, struct policy *policy, const char *path,
		      struct json_object *document, struct err *err)
{
	auto_json struct json_object *installed = NULL;

	if (streq(path, SITE_POLICY_PATH) && document_read_site(path, &installed, err) < 0)
		return -1;
	if (enforce_read(policy, document, path, ENFORCE_CHECK_ONLY, err) < 0)
		return -1;
	if (!policy->enforced)
		return 0;
	advise(list, policy->enforced);
	if (enforce_check_groups(policy->enforced, policy->user, err) < 0)
		return -1;
	return check_syscalls(&policy->enforced->seccomp.deny, err);
}

/* As a start in @project would, with the site's file and the user's (which may be NULL). */
static int check_state_in(const struct cli *cli, const char *project, const char *site_path,
			  struct json_object *site, const char *path, struct json_object *user,
			  struct err *err)
{
	auto_policy struct policy policy = { 0 };
	struct merge merge = { .policy = &policy,
			       .context = &policy,
			       .layer = LAYER_SITE,
			       .origin = site_path,
			       .base = project,
			       .env = cli->request.env };
	struct err elsewhere;

	if (load_identity(&policy, cli->request.env, err) < 0)
		return -1;
	policy.project = xstrdup(project);
	policy.real_project = realpath(project, NULL) ?: xstrdup(project);
	/* What fails here needs a variable or a project that only a real start has. */
	if (site && (merge_document(&merge, site, &elsewhere) < 0 ||
		     enforce_read(&policy, site, site_path, ENFORCE_AT_START, &elsewhere) < 0))
		return 0;
	merge.layer = LAYER_USER;
	merge.origin = path;
	if ((user && merge_document(&merge, user, &elsewhere) < 0) ||
	    enforce_scalars(&policy, ENFORCE_AT_START, &elsewhere) < 0)
		return 0;
	if (!policy.state_dir)
		policy.state_dir = state_default_dir(&policy, cli->request.env);
	if (state_locate(&policy, err) < 0 ||
	    (user && state_check_unplanted(&policy, cli->request.env, err) < 0))
		return -1;
	return resolve_rules(&policy, &elsewhere) < 0 ? 0 : state_check_unwritable(&policy, err);
}

/* state_dir and filesystem.rw can each be valid, and together stop every jail. */
static int check_state(const struct cli *cli, const char *path, enum layer layer,
		       struct json_object *document, struct err *err)
{
	struct json_object *sections = json_get(document, "projects", json_type_object);
	struct json_object *user = layer == LAYER_USER ? document : NULL;
	const char *site_path = user ? SITE_POLICY_PATH : path;
	auto_json struct json_object *site = user ? NULL : json_object_get(document);
	auto_strv struct strv projects = { 0 };
	struct err ignored;

	if (user)
		document_read_site(site_path, &site, &ignored);
	strv_push(&projects, "/nonexistent");
	if (sections) {
		json_object_object_foreach(sections, name, section) {
			auto_free char *root = cli_absolute(name, cli->request.env, &ignored);

			(void)section;
			if (root)
				strv_take(&projects, path_join(root, "PROJECT"));
		}
	}
	strv_each(project, &projects)
		if (check_state_in(cli, *project, site_path, site, path, user, err) < 0)
			return -1;
	return 0;
}

static int check_document(struct json_object *list, const struct cli *cli, const char *path,
			  enum layer layer, struct json_object *document, struct err *err)
{
	auto_policy struct policy policy = { 0 };
	struct merge merge = { .policy = &policy,
			       .context = &policy,
			       .layer = layer,
			       .origin = path,
			       .check_only = true };

	if (load_identity(&policy, cli->request.env, err) < 0)
		return -1;
	merge.base = policy.project = path_parent(path);
	if ((layer == LAYER_PROFILE ? profile_apply : merge_document)(&merge, document, err) < 0 ||
	    check_syscalls(&policy.seccomp.deny, err) < 0)
		return -1;
	if (layer == LAYER_SITE && check_site(list, &policy, path, document, err) < 0)
		return -1;
	/* A jail's own view of the state and the site's file says nothing of a start. */
	if (cli->inside || (layer != LAYER_SITE && layer != LAYER_USER))
		return 0;
	return check_state(cli, path, layer, document, err);
}

int check_config_command(const struct cli *cli, struct err *err)
{
	auto_free char *path = cli_absolute(cli->argument, cli->request.env, err);
	auto_json struct json_object *list = json_object_new_array(), *document = NULL;
	auto_free char *directory = NULL, *real = NULL, *within = NULL;
	enum layer layer = LAYER_USER;
	struct err fault = { 0 };
	int result;

	if (!path || choose_layer(cli, path, NULL, &layer, err) < 0)
		return -1;
	directory = path_parent(path);
	real = realpath(directory, NULL);
	within = path_join(real ? real : directory, path_base(path));
	result = layer == LAYER_PROJECT ? document_read_project(within, &document, &fault) :
					  document_read(path, &document, &fault);
	if (result == 0 && !document)
		result = err_set(&fault, "cannot read %s: there is no such file", path);
	if (result < 0 || choose_layer(cli, path, document, &layer, &fault) < 0 ||
	    check_document(list, cli, path, layer, document, &fault) < 0)
		checklist_add_err(list, FINDING_FAIL, "config", &fault);
	else
		checklist_add(list, FINDING_OK, "config", "%s is valid as a %s file", path,
			      policy_layer_name(layer));
	return checklist_print(cli, list, err);
}
