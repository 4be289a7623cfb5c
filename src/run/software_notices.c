/*
 * Runs outside. A jail may have written any venv or link that this examines. So it maps nothing,
 * escapes what it prints, and suggests only what looks like an installation of Python.
 */
#include "run/software_notices.h"

#include <sys/resource.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/acls.h"
#include "plan/discover.h"
#include "plan/user_packages.h"
#include "policy/state.h"
#include "run/told.h"

#define PYVENV_MAX (16U << 10)
#define LOW_FILE_SIZE (1U << 20) /* the policy, a ticket or a copy may be larger */
#define LOW_PROCESSES 64

struct survey {
	struct buf *out;
	const struct plan *plan;
	const struct policy *policy;
	struct told *told;
	struct strv seen;
};

/* Appends @before, and @path as a word that a shell and a terminal can both take. */
static void say(struct buf *out, const char *before, const char *path)
{
	auto_buf struct buf word = { 0 };

	buf_add_str(out, before);
	text_shell_quote(&word, path);
	text_escape(out, buf_str(&word));
}

static bool is_shown(const struct plan *plan, const char *real)
{
	return plan_shows_host(plan_mount_at(plan, real)) || user_packages_mount(plan, real);
}

static bool is_first_sight(struct survey *survey, const char *path)
{
	if (strv_has(&survey->seen, path))
		return false;
	strv_push(&survey->seen, path);
	return true;
}

/* The directory of the venv's interpreter, as the venv spells it; or NULL. */
static char *read_venv_home(const char *venv)
{
	auto_free char *path = path_join(venv, "pyvenv.cfg");
	auto_strv struct strv lines = { 0 };
	auto_buf struct buf text = { 0 };

	if (resolve_read(path, &text, PYVENV_MAX) < 0)
		return NULL;
	strv_split(&lines, buf_str(&text), "\r\n");
	strv_each(line, &lines)
		if (starts_with(*line, "home = /"))
			return path_clean(*line + strlen("home = "));
	return NULL;
}

/* The installation around the canonical @python, spelled as in @home if a rule can be. */
static char *find_installation(const struct policy *policy, const char *python, const char *home)
{
	auto_free char *bin = path_parent(python);
	auto_free char *prefix = path_parent(bin);
	auto_free char *spelled = path_parent(home);
	auto_resolved struct resolved found = { 0 };
	auto_resolved struct resolved alias = { 0 };

	if (!streq(path_base(bin), "bin") || !starts_with(path_base(python), "python") ||
	    !discover_resolve(policy, prefix, &found) || discover_too_wide(policy, &found))
		return NULL;
	if (discover_resolve(policy, spelled, &alias) && streq(alias.real, prefix))
		return take_ptr(&spelled);
	return take_ptr(&prefix);
}

/* One that is not @active is told of only once. */
static void check_venv(struct survey *survey, const char *venv, bool active)
{
	auto_free char *home = read_venv_home(venv);
	auto_free char *program = home ? path_join(home, "python3") : NULL;
	auto_resolved struct resolved python = { 0 };
	auto_free char *prefix = NULL, *key = NULL;

	if (!home || !is_first_sight(survey, venv) || !is_shown(survey->plan, venv) ||
	    resolve_path(program, &python) < 0 || is_shown(survey->plan, python.real))
		return;
	key = xasprintf("venv %s %s", venv, python.real);
	if (!active && !told_add(survey->told, key))
		return;
	prefix = find_installation(survey->policy, python.real, home);
	say(survey->out, "sjail: the venv ", venv);
	say(survey->out, " will not run: the jail lacks its interpreter, ", python.real);
	if (!prefix) {
		buf_add_str(survey->out, "\n  fix: make the venv again, inside the jail\n");
		return;
	}
	say(survey->out,
	    "\n  fix: a jail could have edited the venv; if that Python is yours, add --ro ",
	    prefix);
	buf_add_char(survey->out, '\n');
}

/* Links within this jail's own trees are told of elsewhere. */
static void check_links(struct survey *survey, const char *name, const char *dir,
			const struct resolved *found)
{
	for (size_t i = 0; i < found->link_count; i++) {
		const char *link = found->links[i].path;
		auto_free char *tree = policy_jail_writes(survey->policy, link) ?
					       NULL :
					       state_written_tree(survey->policy, link);

		if (!tree ||
		    (is_shown(survey->plan, link) && is_shown(survey->plan, found->real)) ||
		    !is_first_sight(survey, link))
			continue;
		buf_addf(survey->out, "sjail: %s names ", name);
		say(survey->out, "", dir);
		say(survey->out, ", which is left out: another jail could have planted the link ",
		    link);
		say(survey->out, "\n  fix: check the links there, and run sjail --trust ", tree);
		buf_add_char(survey->out, '\n');
		return;
	}
}

static void check_list(struct survey *survey, const char *name, const char *value)
{
	auto_strv struct strv dirs = { 0 };

	strv_split(&dirs, value, ":");
	strv_each(dir, &dirs) {
		auto_resolved struct resolved found = { 0 };
		auto_free char *prefix = NULL;

		if (path_within(*dir, "/usr") || discover_on_windows(*dir) ||
		    resolve_path(*dir, &found) < 0)
			continue;
		check_links(survey, name, *dir, &found);
		prefix = path_parent(found.real);
		if (streq(name, "PATH") && streq(path_base(found.real), "bin"))
			check_venv(survey, prefix, true);
	}
}

static void tell_of_limit(struct buf *out, const struct policy *policy)
{
	const struct rules *ro = &policy->fs.ro;

	if (ro->n < DISCOVER_RULES_MAX)
		return;
	buf_addf(out,
		 "sjail: warning: sjail maps at most %d paths of software, and your "
		 "environment names more",
		 DISCOVER_RULES_MAX);
	say(out, ": what comes after ", ro->v[DISCOVER_RULES_MAX - 1].value);
	buf_add_str(out,
		    " is missing\n  fix: name the directory that holds many of them with --ro, "
		    "or unload some modules\n");
}

/* These bind sjail's own helpers too, which cannot always say why they failed. */
static void tell_of_ulimits(struct buf *out)
{
	static const char fix[] = "  fix: raise it here, and lower it again inside the jail\n";
	struct rlimit limit;

	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < LOW_FILE_SIZE)
		buf_addf(out,
			 "sjail: warning: `ulimit -f` limits files to %llu bytes, so Slurm, "
			 "the network or the log may fail\n%s",
			 (unsigned long long)limit.rlim_cur, fix);
	if (getrlimit(RLIMIT_NPROC, &limit) == 0 && limit.rlim_cur < LOW_PROCESSES)
		buf_addf(out,
			 "sjail: warning: `ulimit -u` allows %llu processes and threads, so "
			 "Slurm or the network may fail\n%s",
			 (unsigned long long)limit.rlim_cur, fix);
}

static void tell_of_acls(struct survey *survey)
{
	const char *tree = acls_tree(survey->plan, survey->policy);
	auto_free char *key = tree ? xasprintf("acl %s", tree) : NULL;

	if (!tree || !told_add(survey->told, key))
		return;
	say(survey->out, "sjail: ", tree);
	buf_add_str(
		survey->out,
		" has ACLs for others. They work inside, but not in /tmp or in a static program;\n"
		"  chgrp fails here, and a file that is copied or rewritten gets the group that a "
		"new file gets\n"
		"  fix: make shared directories setgid (chmod g+s), and run chgrp outside\n");
}

void software_notices(struct buf *out, const struct plan *plan, const struct policy *policy,
		      char *const *env, bool quiet)
{
	static const char *const lists[] = { "PATH", "LD_LIBRARY_PATH", "PYTHONPATH" };
	static const char *const venvs[] = { ".venv", "venv" };
	auto_told struct told told = { .policy = policy };
	struct survey survey = { .out = out, .plan = plan, .policy = policy, .told = &told };

	tell_of_limit(out, policy);
	tell_of_ulimits(out);
	if (quiet)
		return;
	resolve_in_one_look(policy);

	tell_of_acls(&survey);
	for (size_t i = 0; policy->tools != TOOLS_MINIMAL && i < ARRAY_LEN(lists); i++)
		check_list(&survey, lists[i], env_get(env, lists[i]));
	for (size_t i = 0; i < ARRAY_LEN(venvs); i++) {
		auto_free char *venv = path_join(policy->real_project, venvs[i]);

		check_venv(&survey, venv, false);
	}
	strv_free(&survey.seen);
}
