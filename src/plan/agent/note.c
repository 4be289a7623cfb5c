/* The note that tells an agent about its jail. It is made from the plan, so it cannot be stale. */
#include <inttypes.h>

#include "base/mem.h"
#include "base/text.h"
#include "plan/agent/agent.h"
#include "plan/view.h"
#include "policy/keys.h"

#define LISTED_MAX 12
#define LIMITS "slurm.limits."

/* Names are quoted and escaped: a jail may have chosen some of them. */
static void add_list(struct buf *out, const struct strv *items)
{
	for (size_t i = 0; i < items->n && i < LISTED_MAX; i++) {
		buf_add_str(out, i ? ", `" : "`");
		text_escape(out, items->v[i]);
		buf_add_char(out, '`');
	}
	if (items->n > LISTED_MAX)
		buf_addf(out, " and %zu more", items->n - LISTED_MAX);
}

static void add_line(struct buf *out, const char *label, const struct strv *items)
{
	if (!items->n)
		return;
	buf_addf(out, "- %s: ", label);
	add_list(out, items);
	buf_add_str(out, ".\n");
}

static void add_files(struct buf *out, const struct plan *plan, const struct policy *policy)
{
	static const char *const homes[] = {
		[HOME_PRIVATE] = "a private one, kept for this project",
		[HOME_TMPFS] = "a temporary one, lost when the sandbox ends",
		[HOME_READ] = "the user's own, read-only",
	};
	auto_strv struct strv writable = { 0 }, protected = { 0 }, shown = { 0 };

	for (size_t i = 0; i < plan->mount_count; i++) {
		const struct plan_mount *mount = &plan->mounts[i];
		const char *access = view_access(mount);

		if (!plan_shows_host(mount))
			continue;
		if (streq(access, "rw"))
			strv_push(&writable, streq(mount->dest, policy->real_project) ?
						     policy->project :
						     mount->dest);
		else if (streq(access, "protected"))
			strv_push(&protected, mount->dest);
		else if (streq(access, "ro") && mount->layer > LAYER_PROFILE)
			strv_push(&shown, mount->dest);
	}
	add_line(out, "Writable", &writable);
	add_line(out, "Read-only within that", &protected);
	add_line(out, "Read-only, beside installed software", &shown);
	buf_addf(out, "- The home directory is %s.%s Other paths do not exist here.\n",
		 homes[policy->fs.home],
		 policy->fs.host_tmp ? "" : " `/tmp` is temporary, and jobs do not see it.");
}

static void add_network(struct buf *out, const struct policy *policy)
{
	auto_strv struct strv hosts = { 0 };

	if (policy->net.mode == NET_NONE || policy->net.mode == NET_HOST) {
		buf_addf(out, "- Network: %s.\n",
			 policy->net.mode == NET_NONE ? "none" : "the host's, unrestricted");
		return;
	}
	/* The user's own hosts come last, and matter more than the profile's. */
	for (size_t i = policy->net.allow.n; i-- > 0;)
		strv_push(&hosts, policy->net.allow.v[i].value);
	buf_add_str(out, "- Network: only through the proxy in `https_proxy`, to hosts that the "
			 "user has granted");
	buf_add_str(out, hosts.n ? " and to " : "");
	add_list(out, &hosts);
	buf_add_str(out, policy->net.mode == NET_CLUSTER ?
				 ". The nodes of your jobs can be reached directly.\n" :
				 ".\n");
	if (policy->credentials && json_object_array_length(policy->credentials))
		buf_add_str(out, "- Keys and tokens here are placeholders, which the proxy "
				 "replaces. Use them as they are.\n");
}

static void add_limits(struct buf *out, const struct policy *policy)
{
	auto_strv struct strv limits = { 0 };

	keys_each(key) {
		const char *name = key->name + strlen(LIMITS);

		if (!starts_with(key->name, LIMITS))
			continue;
		if (key->type == KEY_NUMBER && key_get(policy, key) >= 0) {
			strv_pushf(&limits, "%s=%" PRId64, name, key_get(policy, key));
		} else if (key->type == KEY_LIST && KEY_FIELD(const struct rules, policy, key)->n) {
			auto_free char *values =
				rules_text(KEY_FIELD(const struct rules, policy, key));

			strv_pushf(&limits, "%s=%s", name, values);
		}
	}
	add_line(out, "Limits on jobs", &limits);
}

static void add_slurm(struct buf *out, const struct plan *plan, const struct policy *policy)
{
	static const char *const scopes[] = {
		[SCOPE_PROJECT] = "this project's jobs",
		[SCOPE_JAIL] = "the jobs of this sandbox",
		[SCOPE_USER] = "the user's jobs",
	};

	if (!plan->chaperon) {
		buf_add_str(out, "- Slurm is not available.\n");
		return;
	}
	buf_addf(out,
		 "- Slurm works as usual (`sbatch`, `srun`, `squeue`, `sacct`, `scancel`); use it "
		 "for heavy work. Jobs run in this same sandbox, so write their output to a "
		 "writable path. You see and control only %s. A refused option is named, with a "
		 "fix.\n",
		 scopes[policy->slurm.scope]);
	add_limits(out, policy);
}

void agent_note(struct buf *out, const struct plan *plan, const struct policy *policy)
{
	buf_add_str(out, "# You are in a sandbox (sjail)\n\n");
	add_files(out, plan, policy);
	add_network(out, policy);
	add_slurm(out, plan, policy);
	buf_add_str(out,
		    "\n`sjail --explain PATH|HOST|VARIABLE` says why something is missing or "
		    "refused. You cannot widen the sandbox, so do not try to work around it. Ask "
		    "the user: `sjail --request WHAT --reason TEXT`, where WHAT is a path (add "
		    "`--write` to write there)");
	buf_add_str(out, plan->proxy ? ", a host" : "");
	buf_add_str(out, plan->chaperon ? ", or a limit such as `gpus=4`" : "");
	buf_add_str(out, ". With `--wait` it waits for the answer, and exits 0 if that is yes. A "
			 "grant works at once. For a variable, the user must start the sandbox "
			 "again with `--env NAME`.\n");
}
