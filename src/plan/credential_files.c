/* Credentials in a jail's plan: their files are hidden, and the proxy's kit is mounted. */
#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "plan/proxy_setup.h"
#include "policy/credential.h"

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
		plan_add(plan, MOUNT_HIDE, path, "holds a credential")->flags = MOUNT_HIDES;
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
	/* A rename from outside detaches a mount, so covering the file would last one refresh. */
	if (credential->oauth.refresh_field && plan_shows_host(plan_mount_at(plan, dir))) {
		err_set(err, "the jail could read the login in %s", path);
		return err_remedy(err, "do not map %s, or add --hide %s", dir, dir);
	}
	hide_file(plan, path);
	return 0;
}

int proxy_hide_sources(struct plan *plan, const struct policy *policy, struct err *err)
{
	size_t count = policy->credentials ? json_object_array_length(policy->credentials) : 0;

	for (size_t i = 0; i < count; i++) {
		struct json_object *entry = json_object_array_get_idx(policy->credentials, i);
		auto_credential struct credential credential = { 0 };

		if (credential_parse(&credential, entry, err) < 0 ||
		    (credential.file && hide_source(plan, policy, &credential, err) < 0))
			return -1;
	}
	return 0;
}

static int add_logins(struct plan *plan, const struct policy *policy, const struct proxy_kit *kit,
		      struct err *err)
{
	for (const struct proxy_login *login = kit->logins;
	     login && login < kit->logins + kit->login_count; login++) {
		auto_free char *joined = path_join(policy->real_home, login->path);
		auto_free char *dest = path_clean(joined);

		if (!plan_is_private_home(plan, plan_mount_at(plan, dest)))
			add_file(plan, dest, login->text, 0600, MOUNT_OPTIONAL,
				 "a login, with placeholders");
		else if (proxy_login_write(login, plan->home_source, err) < 0)
			return -1;
	}
	return 0;
}

int proxy_plan_kit(struct plan *plan, const struct policy *policy, char *const *outside_env,
		   bool in_job, int *state, struct err *err)
{
	auto_proxy_kit struct proxy_kit kit = { .state = -1 };

	*state = -1;
	if (proxy_kit_make(&kit, policy, &plan->env, outside_env, in_job, err) < 0)
		return -1;
	strv_each(path, &kit.secret_files)
		hide_file(plan, *path);
	if (add_logins(plan, policy, &kit, err) < 0)
		return -1;
	if (kit.bundle)
		add_trust(plan, &kit);
	*state = take_fd(&kit.state);
	return 0;
}
