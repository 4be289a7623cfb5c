#include "cli/enclosing.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/load.h"
#include "policy/state.h"
#include "run/project_lock.h"

static bool is_repository(const char *directory)
{
	auto_free char *git = path_join(directory, ".git");
	struct stat st;

	return lstat(git, &st) == 0;
}

/* Moves *@directory to its parent, unless no project can be there. */
static bool climb(const struct policy *policy, char **directory)
{
	auto_free char *parent = path_parent(*directory);

	if (path_within(policy->real_home, parent) || is_repository(*directory))
		return false;
	str_replace(directory, take_ptr(&parent));
	return true;
}

static char *find_project(const struct cli *cli, const struct policy *here)
{
	auto_free char *directory = xstrdup(here->real_project);
	auto_free char *known = NULL;

	do {
		/* Each project may have a state_dir of its own. */
		struct policy_request request = cli->request;
		auto_policy struct policy there = { 0 };
		struct err err;

		request.project = directory;
		if (policy_load_state(&there, &request, &err) < 0 ||
		    access(there.project_state, F_OK) < 0)
			continue;
		if (project_lock_check(&there, &err) < 0)
			return take_ptr(&directory);
		if (!known)
			known = xstrdup(directory);
	} while (climb(here, &directory));
	return take_ptr(&known);
}

char *enclosing_project(const struct cli *cli)
{
	auto_policy struct policy here = { 0 };
	auto_buf struct buf notice = { 0 };
	auto_free char *project = NULL;
	struct err err;

	if (cli->request.project || cli->inside ||
	    policy_load_state(&here, &cli->request, &err) < 0)
		return NULL;
	project = find_project(cli, &here);
	if (!project || streq(project, here.real_project))
		return NULL;
	buf_add_str(&notice, "sjail: this is for the project ");
	text_escape(&notice, project);
	buf_add_str(&notice, "; for this directory alone, add -C .\n");
	(void)fd_write_all(STDERR_FILENO, notice.data, notice.len);
	return take_ptr(&project);
}

static bool has_had_a_jail(const struct policy *policy, const char *directory)
{
	auto_free char *id = state_project_id(directory);
	auto_free char *state = xasprintf("%s/projects/%s", policy->state_dir, id);

	return access(state, F_OK) == 0;
}

void enclosing_notice(struct buf *out, const struct cli *cli, const struct policy *policy)
{
	auto_free char *directory = xstrdup(policy->real_project);
	auto_buf struct buf word = { 0 };

	while (!cli->request.project && climb(policy, &directory)) {
		bool known = has_had_a_jail(policy, directory);

		if (!known && !is_repository(directory))
			continue;
		text_shell_quote(&word, directory);
		buf_addf(out,
			 "sjail: this jail has only this directory, and not the rest of the %s",
			 known ? "project" : "repository");
		buf_add_str(out, " around it\n  fix: to let it write all of that, add -C ");
		text_escape(out, buf_str(&word));
		buf_add_str(out, "; -C . keeps it as it is\n");
		return;
	}
}
