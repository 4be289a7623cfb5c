#include "cli/doctor_state.h"

#include "base/mem.h"
#include "base/text.h"
#include "cli/checklist.h"
#include "policy/state_place.h"

#define NODE_PROBE "srun --immediate=10 --nodes=1 --ntasks=1 --time=1 --job-name=sjail-doctor"
#define WRITABLE "sjail-state-writable"
#define UNWRITABLE "sjail-state-unwritable"

static bool takes_jobs_from(const struct policy *policy, const char *directory)
{
	auto_strv struct strv args = { 0 };
	auto_buf struct buf out = { 0 };
	struct err ignored;

	strv_split(&args, "sbatch --time=1", " ");
	state_probe_words(&args, directory);
	return check_run_client(policy, (const char *const *)args.v, &out, &ignored) == 0;
}

static void add_failure(struct json_object *list, const struct policy *policy, const char *name,
			const char *fault)
{
	struct err err = { 0 };

	err_set(&err, "%s %s", fault, policy->state_dir);
	state_advise_move(policy, &err);
	checklist_add_err(list, FINDING_FAIL, name, &err);
}

/* Returns whether Slurm takes jobs that start in the state directory. */
static bool check_accepted(struct json_object *list, const struct policy *policy)
{
	static const char name[] = "job directory";
	auto_free char *other = state_suggest_dir(policy);

	if (takes_jobs_from(policy, policy->state_dir)) {
		checklist_add(list, FINDING_OK, name, "Slurm takes jobs that start in %s",
			      policy->state_dir);
		return true;
	}
	if (takes_jobs_from(policy, other ? other : "/tmp")) {
		add_failure(list, policy, name, "this site refuses jobs that start in");
		return false;
	}
	checklist_add(list, FINDING_NOTE, name, "not checked: Slurm takes no job without options");
	checklist_fix(list, "run `sjail --self-test --in-job -- OPTION...` with your usual ones");
	return false;
}

/* A fixed command, unjailed, that starts where no jail can write and changes nothing. */
static void check_node_writes(struct json_object *list, const struct policy *policy,
			      const char *existing)
{
	static const char name[] = "state on a node";
	auto_strv struct strv args = { 0 };
	auto_buf struct buf out = { 0 };
	struct err ignored;

	strv_split(&args, NODE_PROBE, " ");
	strv_pushf(&args, "--chdir=%s", policy->state_dir);
	strv_split(&args, "/bin/sh -c", " ");
	strv_push(&args, "test -w \"$0\" && echo " WRITABLE " || echo " UNWRITABLE);
	strv_push(&args, existing);
	check_run_client(policy, (const char *const *)args.v, &out, &ignored);
	if (strstr(buf_str(&out), UNWRITABLE)) {
		add_failure(list, policy, name, "jobs cannot write");
	} else if (strstr(buf_str(&out), WRITABLE)) {
		checklist_add(list, FINDING_OK, name, "a job can write %s", existing);
	} else {
		checklist_add(list, FINDING_NOTE, name, "not checked: no trial job ran at once");
		checklist_fix(list, "run `sjail --self-test --in-job`, which waits for a node");
	}
}

void doctor_check_job_state(struct json_object *list, const struct policy *policy,
			    const char *existing)
{
	if (check_accepted(list, policy))
		check_node_writes(list, policy, existing);
}
