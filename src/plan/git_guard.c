#include "plan/git_guard.h"

#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/draft.h"
#include "plan/git_project_files.h"
#include "policy/path_trust.h"

/* One that is absent stops no checkout, but would be set aside, unless it is harmless or code. */
static bool is_walled(const struct rule *rule)
{
	const char *name = path_base(rule->value);

	if (strstr(rule->value, "/.git/") || streq(name, ".git"))
		return false;
	return rule->real || (rule->layer == LAYER_AUTO && !streq(name, ".sjail.json") &&
			      !project_file_is_code(name));
}

void draft_git_guard(struct draft *draft)
{
	static const char why[] = "stops git before a protected file would";
	struct plan_mount *list;

	if (!draft->policy->fs.stand_ins.n || draft_find(draft, INSIDE_BIN "/git") ||
	    access("/usr/bin/git", X_OK) < 0)
		return;
	draft_symlink(draft, INSIDE_BIN "/git", INSIDE_LIBEXEC "/" GIT_GUARD_PROGRAM, why);
	list = draft_put(draft, MOUNT_FILE, INSIDE_DIR "/" GIT_GUARD_FILE, why);
	list->mode = 0444;
	rules_each(rule, &draft->policy->fs.protect)
		if (is_walled(rule) && policy_jail_writes(draft->policy, rule_path(rule)))
			buf_add(&list->data, rule_path(rule), strlen(rule_path(rule)) + 1);
}
