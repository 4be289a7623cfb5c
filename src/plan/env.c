#include "plan/env.h"

#include <fnmatch.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "fence/fence.h"
#include "plan/discover.h"
#include "plan/draft.h"
#include "plan/secrets.h"
#include "policy/credential.h"

#define GIT_SETTINGS_MAX 1024
#define FALLBACK_PATH "/usr/local/bin:/usr/bin:/bin"

/* clang-format off */
static const char *const our_names[] = {
	"SJAIL", "SJAIL_PROJECT", "SJAIL_VERSION", "SJAIL_BACKEND", "SJAIL_RUNTIME", "SJAIL_MOVED",
	"SJAIL_TTY", "HOME", "PWD", "XDG_RUNTIME_DIR", NULL,
};

/* What even env.mode "clear" passes. */
static const char *const basic_names[] = {
	"PATH", "USER", "LOGNAME", "SHELL", "TERM", "COLORTERM", "LANG", "LANGUAGE", "LC_*", "TZ",
	NULL,
};

static const char *const outside_names[] = {
	"SSH_AUTH_SOCK", "SSH_AGENT_PID", "SSH_ASKPASS", "SSH_TTY", "GPG_AGENT_INFO", "GPG_TTY",
	"DBUS_*", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "TMUX", "TMUX_PANE", "STY",
	"KRB5CCNAME", "X509_USER_PROXY", "DOCKER_HOST", "WSL_INTEROP", "WSLENV", "VSCODE_*",
	"GIT_ASKPASS", "OLDPWD", "MAIL", NULL,
};

static const char *const proxy_names[] = {
	"http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy",
	"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY", NULL,
};

/* Shell code and module tables, which may speak of tokens or look like one by chance. */
static const char *const code_names[] = {
	"BASH_FUNC_*", "_ModuleTable*", "__LMOD_*", "__MODULES_*", NULL,
};

/* Places that programs write to. Unset, each falls back to /tmp or the home. */
static const char *const scratch_names[] = {
	"TMPDIR", "TMP", "TEMP", "XDG_CACHE_HOME", "XDG_STATE_HOME", "PIP_CACHE_DIR", "UV_CACHE_DIR",
	"CCACHE_DIR", "GOCACHE", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH", "MPLCONFIGDIR",
	"APPTAINER_CACHEDIR", "npm_config_cache", "HISTFILE",
};

/* The same, but these are of use read-only too. */
static const char *const store_names[] = {
	"XDG_CONFIG_HOME", "XDG_DATA_HOME", "HF_HOME", "TORCH_HOME",
};
/* clang-format on */

/* The strongest rule whose glob matches @name. */
static const struct rule *find_glob(const struct rules *rules, const char *name)
{
	const struct rule *best = NULL;

	rules_each(rule, rules)
		if (fnmatch(rule->value, name, 0) == 0 && (!best || rule->layer >= best->layer))
			best = rule;
	return best;
}

static const struct rule *find_setting(const struct rules *rules, const char *name)
{
	const struct rule *last = NULL;

	rules_each(rule, rules)
		if (starts_with(rule->value, name) && rule->value[strlen(name)] == '=')
			last = rule;
	return last;
}

static enum env_reason judge_by_default(const struct policy *policy, const char *name,
					const char *value)
{
	/* ssh forwards LC_*, so people use such names for tokens too. */
	if (text_matches(name, basic_names) && !starts_with(name, "LC_"))
		return ENV_PASSES;
	if (policy->env.mode == ENV_CLEAR && !text_matches(name, basic_names))
		return ENV_NOT_LISTED;
	if (text_matches(name, code_names))
		return ENV_PASSES;
	if (text_matches(name, outside_names) ||
	    (policy->net.mode != NET_HOST && text_matches(name, proxy_names)))
		return ENV_LEADS_OUTSIDE;
	if (secret_name(name))
		return ENV_SECRET_NAME;
	return value && secret_value(value) ? ENV_SECRET_VALUE : ENV_PASSES;
}

static bool is_credential(const struct policy *policy, const char *name)
{
	auto_strv struct strv names = { 0 };

	if (policy->credentials)
		credential_variables(policy, &names);
	return strv_has(&names, name);
}

enum env_reason env_judge(const struct policy *policy, const char *name, const char *value,
			  const struct rule **rule)
{
	const struct rule *drop = find_glob(&policy->env.drop, name);
	const struct rule *pass = find_glob(&policy->env.pass, name);
	const struct rule *set = find_setting(&policy->env.set, name);

	*rule = NULL;
	if (text_matches(name, our_names))
		return ENV_OURS;
	if (set && (!drop || set->layer >= drop->layer)) {
		*rule = set;
		return ENV_RULE_SETS;
	}
	if (drop && (!pass || drop->layer >= pass->layer)) {
		*rule = drop;
		return ENV_RULE_DROPS;
	}
	/* A glob is not enough to give away what the proxy is there to keep. */
	if (!(pass && streq(pass->value, name)) && is_credential(policy, name))
		return ENV_CREDENTIAL;
	*rule = pass;
	return pass ? ENV_RULE_PASSES : judge_by_default(policy, name, value);
}

static void take_callers(struct draft *draft)
{
	const struct rule *rule;

	for (char *const *entry = draft->env; entry && *entry; entry++) {
		auto_free char *name = env_name(*entry);
		const char *value = strchr(*entry, '=');
		enum env_reason reason;

		if (!value)
			continue;
		reason = env_judge(draft->policy, name, value + 1, &rule);
		if (reason == ENV_PASSES || reason == ENV_RULE_PASSES)
			env_put(&draft->plan->env, *entry);
	}
}

static void take_settings(struct draft *draft)
{
	const struct rule *winner;

	rules_each(rule, &draft->policy->env.set) {
		auto_free char *name = env_name(rule->value);

		if (env_judge(draft->policy, name, NULL, &winner) == ENV_RULE_SETS)
			env_put(&draft->plan->env, winner->value);
	}
}

/* Unsets @name if the directory that it names is of no use inside. */
static void check_place(struct draft *draft, const char *name, bool must_write)
{
	const char *value = env_get(draft->plan->env.v, name);
	auto_resolved struct resolved found = { 0 };
	const struct plan_mount *mount;

	if (!value || value[0] != '/')
		return;
	mount = plan_mount_at(draft->plan, resolve_path(value, &found) == 0 ? found.real : value);
	if (plan_shows_host(mount) && (!must_write || (mount->flags & MOUNT_WRITABLE)))
		return;
	if (mount && (mount->flags & MOUNT_WRITABLE) && streq(mount->dest, value))
		return;
	env_unset(&draft->plan->env, name);
}

/* conda's own directories are read-only inside, and it does not always fall back by itself. */
static void redirect_conda(struct draft *draft)
{
	static const char *const places[][2] = {
		{ "CONDA_PKGS_DIRS", ".conda/pkgs" },
		{ "CONDA_ENVS_PATH", ".conda/envs" },
	};
	struct strv *env = &draft->plan->env;
	const char *home = draft->policy->fs.home == HOME_READ ? "/tmp" : draft->policy->home;
	const char *path = env_get(env->v, "PATH");

	if (!env_get(env->v, "CONDA_EXE") && !env_get(env->v, "CONDA_PREFIX") &&
	    !env_get(env->v, "MAMBA_ROOT_PREFIX") && !strstr(path, "conda") &&
	    !strstr(path, "forge") && !strstr(path, "mamba"))
		return;
	/* conda refuses to have both spellings. */
	if (env_get(env->v, "CONDA_ENVS_DIRS")) {
		env_set(env, "CONDA_ENVS_PATH", env_get(env->v, "CONDA_ENVS_DIRS"));
		env_unset(env, "CONDA_ENVS_DIRS");
	}
	for (size_t i = 0; i < ARRAY_LEN(places); i++) {
		const char *old = env_get(env->v, places[i][0]);
		bool keep = old && i == 1; /* existing environments are still found by name */

		if (!old || !plan_shows_host(plan_mount_at(draft->plan, old)) ||
		    !plan_can_write(draft->plan, old))
			env_setf(env, places[i][0], "%s/%s%s%s", home, places[i][1],
				 keep ? ":" : "", keep ? old : "");
	}
}

static bool protects_a_worktree(const struct plan *plan)
{
	for (size_t i = 0; i < plan->mount_count; i++) {
		auto_free char *parent = path_parent(plan->mounts[i].dest);

		if ((plan->mounts[i].flags & MOUNT_PROTECTS) && ends_with(parent, "/worktrees"))
			return true;
	}
	return false;
}

/* The records of worktrees that are out of sight are read-only, and `git gc` would stop at them. */
static void spare_worktrees(struct draft *draft)
{
	static const char *const keys[] = { "gc.reflogExpire", "gc.reflogExpireUnreachable",
					    "gc.worktreePruneExpire" };
	struct strv *env = &draft->plan->env;
	const char *given = env_get(env->v, "GIT_CONFIG_COUNT");
	unsigned long long count = 0;

	if (!protects_a_worktree(draft->plan) ||
	    (given && !text_to_uint(given, GIT_SETTINGS_MAX, &count)))
		return;
	for (size_t i = 0; i < ARRAY_LEN(keys); i++, count++) {
		auto_free char *key = xasprintf("GIT_CONFIG_KEY_%llu", count);
		auto_free char *value = xasprintf("GIT_CONFIG_VALUE_%llu", count);

		env_set(env, key, keys[i]);
		env_set(env, value, "never");
	}
	env_setf(env, "GIT_CONFIG_COUNT", "%llu", count);
}

/* git refuses to run if one of the settings that it was promised has been dropped. */
static void mend_git_settings(struct strv *env)
{
	const char *given = env_get(env->v, "GIT_CONFIG_COUNT");
	unsigned long long count;

	if (!given || !text_to_uint(given, GIT_SETTINGS_MAX, &count))
		return;
	while (count--) {
		auto_free char *key = xasprintf("GIT_CONFIG_KEY_%llu", count);
		auto_free char *value = xasprintf("GIT_CONFIG_VALUE_%llu", count);

		if (!env_get(env->v, key) || !env_get(env->v, value)) {
			env_set(env, key, "sjail.dropped");
			env_set(env, value, "true");
		}
	}
}

static void set_path(struct draft *draft)
{
	const char *old = env_get(draft->plan->env.v, "PATH");
	auto_free char *list = xstrdup(old && old[0] ? old : FALLBACK_PATH);
	auto_buf struct buf path = { 0 };
	char *dir, *rest = list;

	buf_add_str(&path, INSIDE_BIN);
	rules_each(rule, &draft->policy->env.path)
		buf_addf(&path, ":%s", rule->value);
	while ((dir = strsep(&rest, ":")))
		if (!streq(dir, INSIDE_BIN) && !discover_on_windows(dir))
			buf_addf(&path, ":%s", dir);
	env_set(&draft->plan->env, "PATH", buf_str(&path));
}

static void set_callers(struct draft *draft)
{
	const struct policy *policy = draft->policy;
	struct strv *env = &draft->plan->env;

	take_callers(draft);
	for (size_t i = 0; i < ARRAY_LEN(scratch_names); i++)
		check_place(draft, scratch_names[i], true);
	for (size_t i = 0; i < ARRAY_LEN(store_names); i++)
		check_place(draft, store_names[i], false);
	if (!env_get(env->v, "PATH"))
		env_set(env, "PATH", FALLBACK_PATH);
	redirect_conda(draft);
	if (policy->fs.home == HOME_READ && !env_get(env->v, "XDG_CACHE_HOME"))
		env_set(env, "XDG_CACHE_HOME", "/tmp/.cache");
	env_set(env, "USER", policy->user);
	env_set(env, "LOGNAME", policy->user);
	take_settings(draft);
	mend_git_settings(env);
	spare_worktrees(draft);
	set_path(draft);
	env_set(env, "HOME", policy->home);
	env_set(env, "PWD", draft->plan->cwd);
	if (draft_find(draft, DRAFT_SSH_AGENT))
		env_set(env, "SSH_AUTH_SOCK", DRAFT_SSH_AGENT);
}

void draft_env(struct draft *draft)
{
	struct strv *env = &draft->plan->env;

	if (!draft->job)
		set_callers(draft);
	env_set(env, "SJAIL", "1");
	env_set(env, "SJAIL_PROJECT", draft->policy->project);
	env_set(env, "SJAIL_VERSION", PACKAGE_VERSION);
	env_setf(env, "XDG_RUNTIME_DIR", "/run/user/%u", (unsigned int)draft->policy->uid);
	/* libslurm would look for a controller in DNS. This file makes it stop, and say why. */
	if (draft->policy->slurm.enabled)
		env_set(env, "SLURM_CONF", INSIDE_LIBEXEC "/no-libslurm.conf");
	if (draft->plan->network != PLAN_NET_FENCED)
		return;
	fence_preload(env, DOOR_LIBRARY);
	/* gRPC's own resolver, an older c-ares, asks over UDP whatever resolv.conf says. */
	if (!env_get(env->v, "GRPC_DNS_RESOLVER"))
		env_set(env, "GRPC_DNS_RESOLVER", "native");
}

static bool replaces_git_config(struct draft *draft)
{
	static const char *const names[] = { ".gitconfig", ".config/git/config" };

	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		auto_free char *path = path_join(draft->policy->real_home, names[i]);
		auto_free char *real = realpath(path, NULL);
		const struct plan_mount *mount = real ? draft_find(draft, real) : NULL;

		if (mount && mount->kind == MOUNT_FILE)
			return true;
	}
	return false;
}

void draft_late_env(struct draft *draft)
{
	const struct policy *policy = draft->policy;
	struct strv *names = &draft->plan->late_env;

	strv_push(names, "SJAIL_BACKEND");
	if (!draft->job && (isatty(STDIN_FILENO) || isatty(STDOUT_FILENO) || isatty(STDERR_FILENO)))
		strv_push(names, "SJAIL_TTY");
	/* These cannot mount, so they tell programs where things are. */
	if (policy->backend != BACKEND_FIREJAIL && policy->backend != BACKEND_LANDLOCK)
		return;
	strv_split(names, "SJAIL_RUNTIME SJAIL_MOVED TMPDIR TMUX_TMPDIR", " ");
	if (policy->backend == BACKEND_LANDLOCK || draft->plan->network == PLAN_NET_FENCED)
		strv_push(names, DOOR_VARIABLE);
	if (policy->backend == BACKEND_LANDLOCK && !env_get(draft->plan->env.v, "LD_PRELOAD"))
		strv_push(names, "LD_PRELOAD");
	if (policy->fs.home == HOME_READ && replaces_git_config(draft))
		strv_push(names, "GIT_CONFIG_GLOBAL");
}
