#include "cli/cli.h"

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/host_path.h"
#include "plan/recipe/recipe.h"
#include "plan/view.h"
#include "policy/audit.h"
#include "policy/state_call.h"

int cli_policy(const struct cli *cli, struct policy *policy, struct err *err)
{
	return policy_make(policy, &cli->request, err);
}

int cli_plan(const struct cli *cli, struct policy *policy, struct plan *plan, struct err *err)
{
	auto_listing const int look = listing_begin();

	if (getuid() == 0 || geteuid() == 0) {
		err_set(err,
			"refusing to run as root: file permissions would not hold in the jail");
		return err_remedy(err, "run sjail as an ordinary user");
	}
	if (cli_policy(cli, policy, err) < 0)
		return -1;
	resolve_in_one_look(policy);

	policy_suspect_trees(policy);
	return plan_build(plan, policy, cli->request.env, NULL, err);
}

char *cli_absolute(const char *path, char *const *env, struct err *err)
{
	const char *home = env_get(env, "HOME");
	auto_free char *cwd = NULL;
	auto_free char *joined = NULL;

	if (path[0] == '/')
		return path_clean(path);
	/* A shell leaves the tilde of --ro=~/data alone. */
	if (home && home[0] == '/' && (streq(path, "~") || starts_with(path, "~/"))) {
		joined = xasprintf("%s%s", home, path + 1);
		return path_clean(joined);
	}
	cwd = getcwd(NULL, 0);
	if (!cwd) {
		err_errno(err, "cannot tell where %s is: the current directory", path);
		return NULL;
	}
	joined = path_join(cwd, path);
	return path_clean(joined);
}

int cli_print(const struct buf *text, struct err *err)
{
	if (fd_write_all(STDOUT_FILENO, text->data, text->len) < 0)
		return err_errno(err, "cannot write the report");
	return 0;
}

int cli_print_json(struct json_object *report, struct err *err)
{
	auto_buf struct buf out = { 0 };

	audit_format(&out, report);
	buf_add_char(&out, '\n');
	return cli_print(&out, err);
}

int cli_print_view(const struct cli *cli, struct json_object *view, struct err *err)
{
	auto_buf struct buf out = { 0 };

	if (cli->json)
		return cli_print_json(view, err);
	view_format(&out, view);
	return cli_print(&out, err);
}
