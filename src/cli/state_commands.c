#include "cli/state_commands.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/checklist.h"
#include "policy/keys.h"
#include "policy/load.h"
#include "policy/state.h"
#include "run/checkpoint/archive.h"
#include "run/project_lock.h"

static int load_for(const struct cli *cli, const char *project, struct policy *policy,
		    struct err *err)
{
	struct policy_request request = cli->request;

	if (project)
		request.project = project;
	return check_outside_jail(cli, err) < 0 ? -1 : policy_load_state(policy, &request, err);
}

static bool exists(const char *path)
{
	struct stat st;

	return lstat(path, &st) == 0;
}

/* Each day of use makes a file in audit/. Sizes are left out: they would need a walk of each home.
 */
static struct json_object *describe_project(const char *directory)
{
	auto_free char *record = path_join(directory, STATE_OWNER_FILE);
	auto_free char *home = path_join(directory, "home"), *audit = path_join(directory, "audit");
	auto_free char *project = state_read_record(record);
	struct json_object *item = json_object_new_object();
	char day[16] = "unknown";
	struct stat st;
	struct tm tm;

	if ((stat(audit, &st) == 0 || stat(directory, &st) == 0) && localtime_r(&st.st_mtime, &tm))
		(void)strftime(day, sizeof(day), "%F", &tm);
	json_add_text(item, "project", project ? project : "unknown");
	json_add_bool(item, "exists", project && exists(project));
	json_add_str(item, "last_used", day);
	json_add_text(item, "state", directory);
	json_add_text(item, "home", exists(home) ? home : NULL);
	json_add_int(item, "checkpoints", (int64_t)archive_count(directory));
	return item;
}

static int list_directory(const struct policy *policy, const char *name, struct strv *paths,
			  struct err *err)
{
	auto_free char *directory = path_join(policy->state_dir, name);
	struct dirent **entries = NULL;
	int count = scandir(directory, &entries, NULL, alphasort);

	if (count < 0 && errno != ENOENT)
		return err_errno(err, "cannot read %s", directory);
	for (int i = 0; i < count; i++) {
		if (!strchr(entries[i]->d_name, '.'))
			strv_take(paths, path_join(directory, entries[i]->d_name));
		free(entries[i]);
	}
	free(entries);
	return 0;
}

static void format_project(struct buf *out, struct json_object *item)
{
	text_escape(out, json_get_str(item, "project"));
	buf_addf(out,
		 "%s\n  last used: %s\n  state: ", json_get_bool(item, "exists") ? "" : " (gone)",
		 json_get_str(item, "last_used"));
	text_escape(out, json_get_str(item, "state"));
	buf_add_str(out, "\n  home: ");
	text_escape(out, json_get_str(item, "home") ? json_get_str(item, "home") : "none");
	buf_add_char(out, '\n');
	if (json_get_int(item, "checkpoints", 0))
		buf_addf(out, "  checkpoints: %lld\n",
			 (long long)json_get_int(item, "checkpoints", 0));
}

int state_list_command(const struct cli *cli, struct err *err)
{
	auto_json struct json_object *report = json_object_new_object();
	auto_json struct json_object *projects = json_object_new_array(),
				     *trees = json_object_new_array();
	auto_strv struct strv directories = { 0 }, marks = { 0 };
	auto_policy struct policy policy = { 0 };
	auto_buf struct buf out = { 0 };

	if (load_for(cli, NULL, &policy, err) < 0 ||
	    list_directory(&policy, "projects", &directories, err) < 0 ||
	    list_directory(&policy, "written", &marks, err) < 0)
		return -1;
	strv_each(directory, &directories) {
		struct json_object *item = describe_project(*directory);

		format_project(&out, item);
		json_object_array_add(projects, item);
	}
	if (!directories.n)
		buf_add_str(&out, "no project has any state\n");
	strv_each(mark, &marks) {
		auto_free char *tree = state_read_record(*mark);

		if (!tree)
			continue;
		buf_add_str(&out, json_object_array_length(trees) ?
					  "  " :
					  "\njails have been able to write:\n  ");
		text_escape(&out, tree);
		buf_add_char(&out, '\n');
		json_object_array_add(trees, json_new_text(tree));
	}
	json_add_int(report, "version", STATE_VERSION);
	json_add_text(report, "state_dir", policy.state_dir);
	json_object_object_add(report, "projects", json_object_get(projects));
	json_object_object_add(report, "written", json_object_get(trees));
	return cli->json ? cli_print_json(report, err) : cli_print(&out, err);
}

static int say_done(const struct cli *cli, const char *verb, const char *path, struct err *err)
{
	auto_json struct json_object *report = json_object_new_object();
	auto_buf struct buf out = { 0 };

	json_add_text(report, verb, path);
	if (cli->json)
		return cli_print_json(report, err);
	buf_addf(&out, "%s ", verb);
	text_escape(&out, path);
	buf_add_char(&out, '\n');
	return cli->quiet ? 0 : cli_print(&out, err);
}

/* A job needs its ledger entry and the private home until it ends. */
static int check_no_jobs(const struct cli *cli, struct policy *policy, struct err *err)
{
	const char *args[] = { "squeue", "--noheader", "--all", "--me", "--format=%A %Z", NULL };
	auto_free char *jobs = xasprintf("%s/jobs/", policy->project_state);
	auto_strv struct strv lines = { 0 };
	auto_buf struct buf out = { 0 };

	if (!exists(jobs))
		return 0;
	if (clients_find(policy, cli->request.env, err) < 0)
		return -1;
	clients_check_env(policy);
	if (policy->slurm.enabled && check_run_client(policy, args, &out, err) != 0) {
		err_set(err, "cannot ask Slurm whether the project still has jobs");
		return err_remedy(err, "try again when squeue works");
	}
	strv_split(&lines, buf_str(&out), "\n");
	strv_each(line, &lines) {
		const char *space = strchr(*line, ' ');

		if (space && starts_with(space + 1, jobs)) {
			err_set(err, "job %.*s of this project has not ended", (int)(space - *line),
				*line);
			return err_remedy(err, "wait for it, or cancel it");
		}
	}
	return 0;
}

static int remove_state(const struct cli *cli, bool only_home, struct err *err)
{
	auto_policy struct policy policy = { 0 };
	auto_free char *path = NULL, *parent = NULL;
	auto_fd int dir = -1;

	if (geteuid() == 0) {
		err_set(err, "refusing to remove a jail's files as root");
		return err_remedy(err, "run this as the user whose state it is");
	}
	if (load_for(cli, cli->argument, &policy, err) < 0)
		return -1;
	path = only_home ? path_join(policy.project_state, "home") : xstrdup(policy.project_state);
	if (!exists(path)) {
		err_set(err, "%s has no %s", policy.project, only_home ? "private home" : "state");
		return err_remedy(err, "`sjail --list-state` names the projects");
	}
	if (project_lock_check(&policy, err) < 0 || check_no_jobs(cli, &policy, err) < 0)
		return -1;
	parent = path_parent(path);
	dir = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (dir < 0 || file_remove_tree(dir, path_base(path)) < 0) {
		err_errno(err, "cannot remove %s", path);
		return err_remedy(err, "end the project's jails, and try again");
	}
	/* While the project is there, so are any links that its jails planted. */
	if (!only_home && !exists(policy.real_project) &&
	    state_forget_tree(&policy, policy.real_project, err) < 0)
		return -1;
	return say_done(cli, "removed", path, err);
}

int state_remove_home_command(const struct cli *cli, struct err *err)
{
	return remove_state(cli, true, err);
}

int state_remove_command(const struct cli *cli, struct err *err)
{
	return remove_state(cli, false, err);
}

int state_trust_command(const struct cli *cli, struct err *err)
{
	auto_free char *given = cli_absolute(cli->argument, cli->request.env, err);
	auto_free char *real = given ? realpath(given, NULL) : NULL, *around = NULL;
	auto_policy struct policy plain = { 0 }, policy = { 0 };
	const char *tree = real ? real : given;
	struct cli without_config = *cli;

	/* The config itself may be what lies in the tree. */
	without_config.request.config = NULL;
	without_config.request.no_config = true;
	if (!given || load_for(&without_config, "/", &plain, err) < 0 ||
	    state_forget_tree(&plain, tree, err) < 0 || load_for(cli, "/", &policy, err) < 0 ||
	    state_forget_tree(&policy, tree, err) < 0)
		return -1;
	/* The site may have moved the state from here. */
	str_replace(&plain.state_dir, state_default_dir(&plain, cli->request.env));
	if (state_forget_tree(&plain, tree, err) < 0)
		return -1;
	around = state_written_tree(&policy, tree);
	if (!around)
		return say_done(cli, "trusted", tree, err);
	err_set(err, "%s is within %s, which jails could also write", tree, around);
	return err_remedy(err, "check all of that, and name it instead");
}
