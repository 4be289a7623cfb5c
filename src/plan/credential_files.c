/* Credentials in a jail's plan: their files are hidden, and the proxy's kit is mounted. */
#include <signal.h>

#include "base/mem.h"
#include "base/path.h"
#include "plan/draft.h"
#include "plan/proxy_setup.h"
#include "policy/credential.h"
#include "policy/profile.h"

static void add_file(struct plan *plan, const char *dest, const char *text, mode_t mode,
		     unsigned int flags, const char *why)
{
	struct plan_mount *step = plan_add(plan, MOUNT_FILE, dest, why);

	step->mode = mode;
	step->flags = flags;
	buf_add_str(&step->data, text);
}

static void add_trust(struct plan *plan, const struct proxy_kit *kit)
{
	static const char why[] = "the certificate authorities, with the proxy's";

	add_file(plan, INSIDE_EXTRA_CA, kit->extra_authorities, 0644, 0, why);
	add_file(plan, INSIDE_BUNDLE, kit->bundle, 0644, 0, why);
	if (kit->system_bundle && plan_shows_host(plan_mount_at(plan, kit->system_bundle)))
		add_file(plan, kit->system_bundle, kit->bundle, 0644, MOUNT_OPTIONAL, why);
}

static void hide_file(struct plan *plan, const char *path)
{
	if (plan_shows_host(plan_mount_at(plan, path)))
		plan_add(plan, MOUNT_HIDE, path, "the file of a credential")->flags = MOUNT_HIDES;
}

static int hide_source(struct plan *plan, const struct policy *policy,
		       const struct credential *credential, struct err *err)
{
	auto_free char *spelled = credential_path(policy, credential->file);
	/* One that the proxy would not trust holds a secret all the same. */
	auto_free char *path = realpath(spelled, NULL);
	auto_free char *dir = path ? path_parent(path) : NULL;

	if (!path)
		return 0;
	/* A rename from outside detaches a mount, so hiding the file would last one refresh. */
	if (credential->oauth.refresh_field && plan_shows_host(plan_mount_at(plan, dir))) {
		err_set(err, "the jail could read the login in %s", path);
		return err_remedy(err, "do not map %s, or add --hide %s", dir, dir);
	}
	hide_file(plan, path);
	return 0;
}

int draft_hide_credentials(struct draft *draft, struct err *err)
{
	const struct policy *policy = draft->policy;
	size_t count = policy->credentials ? json_object_array_length(policy->credentials) : 0;

	for (size_t i = 0; i < count; i++) {
		struct json_object *entry = json_object_array_get_idx(policy->credentials, i);
		auto_credential struct credential credential = { 0 };

		if (credential_parse(&credential, entry, err) < 0 ||
		    (credential.file && hide_source(draft->plan, policy, &credential, err) < 0))
			return -1;
	}
	return 0;
}

/* Where @login is to be mounted; NULL if it is a plain file in the private home. */
static char *login_mount_point(const struct plan *plan, const struct policy *policy,
			       const struct proxy_login *login)
{
	auto_free char *joined = path_join(policy->real_home, login->path);
	auto_free char *dest = path_clean(joined);

	return plan_is_private_home(plan, plan_mount_at(plan, dest)) ? NULL : take_ptr(&dest);
}

int proxy_write_logins(const struct plan *plan, const struct policy *policy, struct err *err)
{
	for (size_t i = 0; i < plan->kit->login_count; i++) {
		const struct proxy_login *login = &plan->kit->logins[i];
		auto_free char *dest = login_mount_point(plan, policy, login);

		if (!dest && proxy_login_write(login, plan->home_source, err) < 0)
			return -1;
	}
	return 0;
}

/* Only sjail-proxy reads secrets, so only it knows which there are. It changes nothing on disk. */
static int make_kit(struct draft *draft, struct err *err)
{
	struct plan *plan = draft->plan;
	auto_strv struct strv outside = { 0 };
	struct sigaction callers;
	int result;

	if (draft->job)
		strv_extend(&outside, draft->job->proxy_env);
	else
		profile_variables(draft->policy, draft->env, &outside, NULL);
	plan->kit = xcalloc(1, sizeof(*plan->kit));
	plan->kit->state = -1;
	/* The caller may ignore SIGCHLD, which would lose the proxy's status. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &callers);
	result = proxy_kit_make(plan->kit, draft->policy, &plan->env, strv_array(&outside),
				draft->job != NULL, err);
	sigaction(SIGCHLD, &callers, NULL);
	return result;
}

int draft_credentials(struct draft *draft, struct err *err)
{
	struct plan *plan = draft->plan;

	if (make_kit(draft, err) < 0)
		return -1;
	strv_each(path, &plan->kit->secret_files)
		hide_file(plan, *path);
	for (size_t i = 0; i < plan->kit->login_count; i++) {
		const struct proxy_login *login = &plan->kit->logins[i];
		auto_free char *dest = login_mount_point(plan, draft->policy, login);

		if (dest)
			add_file(plan, dest, login->text, 0600, MOUNT_OPTIONAL,
				 "a login, with placeholders");
	}
	if (plan->kit->bundle)
		add_trust(plan, plan->kit);
	return 0;
}
