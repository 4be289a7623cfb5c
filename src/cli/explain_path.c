#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/explain.h"
#include "cli/nested.h"
#include "plan/copies.h"
#include "plan/host_path.h"
#include "plan/named_paths.h"
#include "plan/user_packages.h"
#include "plan/view.h"
#include "policy/path_trust.h"

static const char *const own_devices[] = { "/dev/null", "/dev/zero", "/dev/full", "/dev/*random",
					   "/dev/tty",	"/dev/ptmx", "/dev/pts*", NULL };

/* Canonical as far as it exists. A link that dangles still says where it leads. */
static char *locate(const char *path)
{
	auto_link_walk struct link_walk walk = { 0 };

	return link_walk(&walk, path) == 0 ? take_ptr(&walk.real) : xstrdup(path);
}

static void answer_mount(struct answer *answer, const struct plan_mount *mount)
{
	answer->rule = xasprintf("%s %s", view_access(mount), mount->dest);
	answer->layer = policy_layer_name(mount->layer);
	answer->origin = mount->why;
}

static const struct rule *find_rule(const struct rules *rules, const char *real)
{
	const struct rule *best = NULL;

	rules_each(rule, rules)
		if (rule_holds(rule, real) && (!best || rule->layer > best->layer))
			best = rule;
	return best;
}

static void explain_protected(struct answer *answer, const struct rule *rule, bool mounted)
{
	answer->verdict = mounted ? "protected" : "watched";
	answer->reason = xstrdup(mounted ? "it stays read-only within a writable tree" :
					   "it is to be protected, but is absent; sjail sets it "
					   "aside or reports it if it appears");
	answer_rule(answer, "filesystem.protect", rule);
	if (rule->layer >= LAYER_PROJECT)
		answer_undo(answer, rule);
	else
		answer_change(answer, NULL, "filesystem", "unprotect", rule->value);
}

static void explain_shown(struct answer *answer, const struct policy *policy,
			  const struct plan_mount *mount, const char *real)
{
	const struct rule *protect = find_rule(&policy->fs.protect, real);
	bool writable = mount->flags & MOUNT_WRITABLE;
	auto_free char *existing = xstrdup(real);

	if (protect && ((mount->flags & MOUNT_PROTECTS) || (writable && !protect->real))) {
		explain_protected(answer, protect, !writable);
		if (mount->flags & MOUNT_STAND_IN)
			str_replace(&answer->reason,
				    xstrdup("the jail writes a private copy of it"));
		return;
	}
	answer->verdict = mount->flags & MOUNT_DEVICES ? "device" : writable ? "rw" : "ro";
	answer->reason = xasprintf("it is within %s, which is mapped %s", mount->dest,
				   writable ? "writable" : "read-only");
	answer_mount(answer, mount);
	/* A rule takes effect only on what exists. */
	while (!streq(existing, mount->dest) && access(existing, F_OK) < 0)
		str_replace(&existing, path_parent(existing));
	real = existing;
	if (mount->flags & MOUNT_DEVICES)
		answer_change(answer, "--hide", "filesystem", "hide", real);
	else if (writable)
		answer_change(answer, "--ro", "filesystem", "ro", real);
	else
		answer_change(answer, "--rw", "filesystem", "rw", real);
	/* That change takes access away. */
	if (writable)
		answer->warning = NULL;
	/* For one path, the stronger layer wins, and within a layer the read-only rule. */
	if (streq(mount->dest, real) && !(mount->flags & MOUNT_DEVICES) &&
	    mount->layer >= (writable ? LAYER_FLAG : LAYER_USER))
		answer->config_loses = true;
}

/* Says so if the private home, which is hostile, has a file or directory in the place of @real. */
static bool explain_private(struct answer *answer, const struct plan_mount *home, const char *real)
{
	auto_free char *kept = xasprintf("%s%s", home->source, real + strlen(home->dest));
	auto_fd int fd = file_open_nolinks(AT_FDCWD, kept, O_PATH, 0);

	if (fd < 0)
		return false;
	answer->verdict = "private";
	answer->reason = xstrdup("the jail has its own, in the project's private home");
	answer->real = take_ptr(&kept);
	answer->advice = "outside, find it at the path above; sjail --grant-rw DIR lets the jail "
			 "write to a real directory";
	return true;
}

/* @named is what to write in a rule, so that the subject's own spelling works inside. */
static void explain_unshown(struct answer *answer, const struct question *question,
			    const struct plan_mount *mount, const char *real, const char *named)
{
	const struct rule *hide = find_rule(&question->policy->fs.hide, real);
	bool own = mount && (mount->kind == MOUNT_FILE || mount->kind == MOUNT_PROC ||
			     (mount->kind == MOUNT_BIND && !S_ISDIR(mount->mode)) ||
			     streq(mount->dest, real) || path_within(real, INSIDE_DIR));

	if (hide) {
		answer->verdict = "hidden";
		answer->reason = xstrdup("a rule hides it");
		answer_rule(answer, "filesystem.hide", hide);
		answer_undo(answer, hide);
		return;
	}
	if (plan_never_shows(question->policy, real)) {
		answer->verdict = "hidden";
		answer->reason =
			xstrdup("no jail sees sjail's state, Slurm's keys or the system's secrets");
		answer->advice = "no setting changes that";
		return;
	}
	if (mount && (mount->flags & MOUNT_HIDES)) {
		answer->verdict = "hidden";
		answer->reason = xasprintf("it is %s", mount->why);
		answer_mount(answer, mount);
	} else if (own || (mount && text_matches(real, own_devices))) {
		answer->verdict = "replaced";
		answer->reason = xstrdup("the jail has its own in place of the host's");
		answer_mount(answer, mount);
		if (streq(real, question->policy->real_home)) {
			answer->flag = xstrdup("--home read");
			answer->config = xstrdup("{\"filesystem\": {\"home\": \"read\"}}");
			answer->warning =
				"the jail could read each secret in your home that sjail does not "
				"know, and use your sockets there to act outside the jail";
		}
		return;
	} else if (mount && plan_is_private_home(question->plan, mount) &&
		   explain_private(answer, mount, real)) {
		if (access(real, F_OK) < 0)
			return;
	} else {
		answer->verdict = "absent";
		answer->reason = mount ? xasprintf("no rule maps it, and %s is %s", mount->dest,
						   mount->why) :
					 xstrdup("no rule maps it");
	}
	if (access(real, F_OK) < 0 && errno == ENOENT)
		answer->advice = "it does not exist outside either";
	else if (path_within(real, "/dev") && !path_within(real, "/dev/shm"))
		answer_change(answer, NULL, "filesystem", "devices", real);
	else
		answer_change(answer, "--ro", "filesystem", "ro", named);
}

/* Says so if @real is among the user's packages, and the jail has not put its own in that place. */
static bool explain_package(struct answer *answer, const struct question *question,
			    const struct plan_mount *home, const char *real)
{
	const struct plan_mount *moved = user_packages_mount(question->plan, real);

	if (!moved || find_rule(&question->policy->fs.hide, real) || access(real, F_OK) < 0)
		return false;
	if (home && plan_is_private_home(question->plan, home) && !streq(real, moved->source) &&
	    explain_private(answer, home, real))
		return true;
	answer->verdict = "ro";
	answer->reason = xasprintf("it is within %s, whose entries are read-only; new ones go to "
				   "the jail's home",
				   moved->source);
	answer->rule = xasprintf("ro %s", moved->source);
	answer->layer = policy_layer_name(moved->layer);
	answer->origin = moved->why;
	answer_change(answer, "--rw", "filesystem", "rw", real);
	return true;
}

static void explain_outside(struct answer *answer, const struct question *question,
			    const char *path, const char *real)
{
	const struct plan_mount *mount = plan_mount_at(question->plan, real);
	auto_free char *named = path_past_planted(question->policy, path);

	if (plan_shows_host(mount) && !plan_never_shows(question->policy, real)) {
		if (plan_leads_to_host(question->plan, path)) {
			explain_shown(answer, question->policy, mount, real);
			return;
		}
		answer->verdict = "absent";
		answer->reason =
			xstrdup("its target is mapped, but the jail lacks a link on the way");
		if (mount->flags & MOUNT_WRITABLE)
			answer_change(answer, "--rw", "filesystem", "rw", named);
		else
			answer_change(answer, "--ro", "filesystem", "ro", named);
		return;
	}
	if (explain_package(answer, question, mount, real))
		return;
	rules_each(rule, &question->policy->fs.copy) {
		if (copy_name(question->policy, rule) && question->policy->fs.home != HOME_READ &&
		    (streq(rule->value, path) || streq(rule->real, real))) {
			answer->verdict = "copied";
			answer->reason = xstrdup("the jail's home has a copy of it");
			answer_rule(answer, "filesystem.copy", rule);
			answer_change(answer, "--hide", "filesystem", "hide", path);
			return;
		}
	}
	explain_unshown(answer, question, mount, real, named);
}

static struct json_object *innermost(struct json_object *view, const char *real)
{
	struct json_object *mounts = json_get(view, "mounts", json_type_array);
	struct json_object *found = NULL;

	/* They are sorted, parents first. */
	for (size_t i = 0; mounts && i < json_object_array_length(mounts); i++) {
		struct json_object *mount = json_object_array_get_idx(mounts, i);
		const char *path = json_get_str(mount, "path");

		if (path && json_get_str(mount, "access") && path_within(real, path))
			found = mount;
	}
	return found;
}

/* Inside, nothing is known of the host: a hidden path and one that never existed read the same. */
/* The view is as old as the jail, and the jail's own directories are in memory. */
static bool was_granted(const char *real, const char *verdict, const char *access)
{
	struct stat st, root;

	/* Only a jail with a root of its own can be given a path. */
	if (stat(INSIDE_DIR "/" VIEW_FILE, &st) < 0)
		return false;
	if (streq(verdict, "rw"))
		return !*access || streq(access, "ro");
	return !*access && stat(real, &st) == 0 && stat("/", &root) == 0 &&
	       st.st_dev != root.st_dev;
}

static void explain_inside(struct answer *answer, const struct question *question, const char *real)
{
	struct json_object *mount = innermost(question->view, real);
	const char *access = mount ? json_get_str(mount, "access") : "";
	auto_free char *home = locate(env_get(question->env, "HOME") ?: "/");

	answer->verdict = inside_access(real);
	if (streq(answer->verdict, "absent")) {
		answer->reason = xstrdup("it does not exist, or the jail does not show it");
		if (question->policy->project && path_within(real, question->policy->project))
			answer->advice = "it would be in the project, so no flag adds it";
		else
			answer_change(answer, "--ro", "filesystem", "ro", real);
		return;
	}
	if (was_granted(real, answer->verdict, access)) {
		answer->reason = xstrdup("it was granted after this jail started");
		return;
	}
	if (!mount) {
		answer->reason =
			xstrdup("it belongs to the jail's own root, on the way to what is mapped");
		answer_change(answer, "--ro", "filesystem", "ro", real);
		return;
	}
	answer->reason = xasprintf("it is within %s", json_get_str(mount, "path"));
	answer->rule = xasprintf("%s %s", access, json_get_str(mount, "path"));
	answer->layer = json_get_str(mount, "layer");
	answer->origin = json_get_str(mount, "why");
	if (streq(access, "protected")) {
		answer->verdict = "protected";
		answer_change(answer, NULL, "filesystem", "unprotect", json_get_str(mount, "path"));
	} else if (streq(access, "ro")) {
		answer_change(answer, "--rw", "filesystem", "rw", real);
	} else if (streq(json_get_str(mount, "path"), home)) {
		answer->advice = "this is not the user's real home; put results in the project";
	}
}

int explain_path(struct answer *answer, const struct question *question, struct err *err)
{
	auto_free char *path = cli_absolute(question->subject, question->env, err);
	auto_free char *real = path ? locate(path) : NULL;

	if (!real)
		return -1;
	answer->kind = "path";
	if (question->plan)
		explain_outside(answer, question, path, real);
	else
		explain_inside(answer, question, real);
	if (!answer->real && !streq(real, question->subject))
		answer->real = take_ptr(&real);
	return 0;
}
