#include "plan/container_runtimes.h"

#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"

#define PROGRAM "sjail-no-containers"
#define WHY "containers are off"

static const char *const runtimes[] = { "apptainer", "singularity", "ch-run", NULL };

bool runtime_is_off(const struct policy *policy, const char *command)
{
	return policy->seccomp.profile != SECCOMP_NESTED && text_matches(command, runtimes);
}

/* Only what is installed gets a name: scripts ask `command -v` whether to use a container. */
static void replace_runtime(struct draft *draft, const char *dir, const char *name)
{
	auto_free char *path = path_join(dir, name);
	auto_free char *link = path_join(INSIDE_BIN, name);
	auto_resolved struct resolved runtime = { 0 };
	auto_resolved struct resolved ours = { 0 };

	if (access(path, F_OK) < 0 || resolve_path(path, &runtime) < 0 ||
	    !S_ISREG(runtime.st.st_mode) || draft_hides(draft, runtime.real) ||
	    resolve_path(PKGLIBEXECDIR "/" PROGRAM, &ours) < 0)
		return;
	/* commands.block has the first word. */
	if (!draft_find(draft, link))
		draft_symlink(draft, link, INSIDE_LIBEXEC "/" PROGRAM, WHY);
	/* For calls by path. A link that leads elsewhere may serve other commands too. */
	if (path_within(runtime.real, dir) && text_matches(path_base(runtime.real), runtimes) &&
	    !policy_jail_writes(draft->policy, runtime.real) && !draft_find(draft, runtime.real))
		draft_bind(draft, ours.real, &ours.st, runtime.real, WHY);
}

void draft_container_runtimes(struct draft *draft)
{
	static const char *const no_programs[] = {
		"lib", "lib64", "include", "share", "man", NULL
	};
	const struct policy *policy = draft->policy;
	auto_strv struct strv dirs = { 0 };

	if (policy->seccomp.profile == SECCOMP_NESTED)
		return;
	strv_split(&dirs, "/usr/bin /usr/local/bin", " ");
	rules_each(rule, &policy->env.path)
		if (rule->real)
			strv_push(&dirs, rule->real);
	rules_each(rule, &policy->fs.ro)
		if (rule->real && !text_matches(path_base(rule->real), no_programs))
			strv_pushf(&dirs, "%s%s", rule->real,
				   ends_with(rule->real, "bin") ? "" : "/bin");
	strv_each(dir, &dirs) {
		if (policy_jail_writes(policy, *dir))
			continue;
		for (size_t i = 0; runtimes[i]; i++)
			replace_runtime(draft, *dir, runtimes[i]);
	}
}

void draft_container_env(struct draft *draft)
{
	const char *before = env_get(draft->plan->env.v, "LD_PRELOAD") ?: "";

	if (draft->policy->containers)
		env_setf(&draft->plan->env, "LD_PRELOAD", "%s%s%s", before, *before ? ":" : "",
			 INSIDE_LIBEXEC "/sjail-runtimes.so");
}
