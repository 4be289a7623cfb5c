/*
 * Credentials, as the jail sees them: placeholders, and trust in the proxy's authority. The secrets
 * and the authority's key stay in sjail-proxy, because the jail starts as a copy of this process.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "jail/net/setup.h"
#include "policy/credential.h"

#define ANSWER_BYTES_MAX (4U << 20)
#define BUNDLE_BYTES_MAX (16U << 20)
#define PREPARE_MS 60000
#define INSIDE_EXTRA_CA INSIDE_DIR "/ca.pem"
#define INSIDE_BUNDLE INSIDE_DIR "/ca-bundle.pem"
#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define PEM_END "-----END CERTIFICATE-----"

static const char *const system_bundles[] = {
	"/etc/ssl/certs/ca-certificates.crt",
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem",
};

static const char *const bundle_variables[] = {
	"SSL_CERT_FILE", "CURL_CA_BUNDLE",    "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO",	"PIP_CERT",
	"AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO", "CONDA_SSL_VERIFY",   "MAMBA_SSL_VERIFY",
};

static struct json_object *ask_proxy(const struct policy *policy, char *const *outside_env,
				     bool in_job, int state, struct err *err)
{
	char *const argv[] = { "sjail-proxy", "--prepare", in_job ? "--job" : NULL, NULL };
	auto_fd int frozen = policy_to_fd(policy, err);
	const int fds[HELPER_FD_COUNT] = { -1, -1, STDERR_FILENO, -1, frozen, -1, state };
	struct spawn spawn = { PROXY_PATH, argv, .fds = fds, .fd_count = ARRAY_LEN(fds) };
	auto_json struct json_object *answer = NULL;
	auto_strv struct strv env = { 0 };
	auto_buf struct buf output = { 0 };
	int status;

	proxy_env(&env, policy, outside_env);
	spawn.env = strv_array(&env);
	status =
		frozen < 0 ? -1 : spawn_capture(&spawn, &output, ANSWER_BYTES_MAX, PREPARE_MS, err);
	if (status > 0)
		err_set(err, "%s ended with status %d", PROXY_PATH, status_to_exit(status));
	if (status == 0)
		answer = json_parse(output.data, output.len, err);
	if (!json_get_str(answer, "error"))
		return take_ptr(&answer);
	err_set(err, "%s", json_get_str(answer, "error"));
	err_remedy(err, "%s", json_get_str(answer, "remedy") ?: "");
	return NULL;
}

static void add_file(struct plan *plan, const char *dest, const char *text, mode_t mode,
		     unsigned int flags, const char *why)
{
	struct plan_mount *step = plan_add(plan, MOUNT_FILE, dest, why);

	step->mode = mode;
	step->flags = flags;
	buf_add_str(&step->data, text);
}

/* Copies only certificates, since such files sometimes hold a key as well. */
static int add_site_authorities(struct buf *pem, const struct policy *policy, struct err *err)
{
	auto_free char *path = policy_trusted_path(policy, policy->net.ca_file, err);
	auto_buf struct buf text = { 0 };
	const char *begin, *end;
	size_t had = pem->len;

	if (!path)
		return -1;
	if (file_read(AT_FDCWD, path, &text, BUNDLE_BYTES_MAX) < 0)
		return err_errno(err, "cannot read %s", path);
	for (end = buf_str(&text);
	     (begin = strstr(end, PEM_BEGIN)) && (end = strstr(begin, PEM_END));)
		buf_addf(pem, "%.*s" PEM_END "\n", (int)(end - begin), begin);
	return pem->len > had ? 0 : err_set(err, "%s holds no certificate in PEM form", path);
}

static int add_trust(struct plan *plan, const struct policy *policy, const char *certificate,
		     struct err *err)
{
	static const char why[] = "the certificate authorities, with the proxy's";
	auto_buf struct buf extra = { 0 };
	auto_buf struct buf bundle = { 0 };
	auto_free char *system = NULL;

	buf_add_str(&extra, certificate ? certificate : "");
	if (policy->net.ca_file && add_site_authorities(&extra, policy, err) < 0)
		return err_prefix(err, "network.ca_file");
	for (size_t i = 0; i < ARRAY_LEN(system_bundles) && !system; i++)
		system = realpath(system_bundles[i], NULL);
	if (system && file_read(AT_FDCWD, system, &bundle, BUNDLE_BYTES_MAX) < 0)
		return err_errno(err, "cannot read %s", system);
	buf_addf(&bundle, "\n%s", buf_str(&extra));

	add_file(plan, INSIDE_EXTRA_CA, extra.len ? extra.data : bundle.data, 0644, 0, why);
	add_file(plan, INSIDE_BUNDLE, bundle.data, 0644, 0, why);
	if (system && plan_shows_host(plan_covering(plan, system)))
		add_file(plan, system, bundle.data, 0644, MOUNT_OPTIONAL, why);
	for (size_t i = 0; i < ARRAY_LEN(bundle_variables); i++)
		env_set(&plan->env, bundle_variables[i], INSIDE_BUNDLE);
	env_set(&plan->env, "NODE_EXTRA_CA_CERTS", INSIDE_EXTRA_CA);
	return 0;
}

static void hide_file(struct plan *plan, const char *path)
{
	if (plan_shows_host(plan_covering(plan, path)))
		plan_add(plan, MOUNT_HIDE, path, "holds a credential")->flags = MOUNT_COVERS;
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
	if (credential->oauth.refresh_field && plan_shows_host(plan_covering(plan, dir))) {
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

/* An earlier jail may have left anything there. What is in the way is removed, never followed. */
static int write_in_home(const char *home, const char *path, const char *text)
{
	const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	auto_fd int dir = open(home, flags);
	auto_strv struct strv names = { 0 };
	const char *name = path_base(path);

	strv_split(&names, path, "/");
	for (size_t i = 0; dir >= 0 && i + 1 < names.n; i++) {
		auto_fd int parent = take_fd(&dir);

		unlinkat(parent, names.v[i], 0); /* fails on a directory, as it should */
		mkdirat(parent, names.v[i], 0700);
		dir = openat(parent, names.v[i], flags);
	}
	if (dir < 0)
		return -1;
	if (file_replace(dir, name, text, strlen(text), 0600) == 0)
		return 0;
	if (errno != EISDIR || file_remove_tree(dir, name) < 0)
		return -1;
	return file_replace(dir, name, text, strlen(text), 0600);
}

static int add_logins(struct plan *plan, const struct policy *policy, struct json_object *logins,
		      struct err *err)
{
	json_object_object_foreach(logins, spelled, login) {
		const char *path = spelled + strlen("~/");
		auto_free char *joined = path_join(policy->real_home, path);
		auto_free char *dest = path_clean(joined);
		auto_free char *text = xasprintf("%s\n", json_text(login));

		if (!plan_is_private_home(plan, plan_covering(plan, dest)))
			add_file(plan, dest, text, 0600, MOUNT_OPTIONAL,
				 "a login, with placeholders");
		else if (write_in_home(plan->home_source, path, text) < 0)
			return err_errno(err, "cannot write %s in %s", path, plan->home_source);
	}
	return 0;
}

static int apply_answer(struct plan *plan, const struct policy *policy, struct json_object *answer,
			struct err *err)
{
	struct json_object *logins = json_get(answer, "logins", json_type_object);
	auto_strv struct strv placeholders = { 0 };
	auto_strv struct strv files = { 0 };

	if (!logins || !json_get_strv(answer, "env", &placeholders) ||
	    !json_get_strv(answer, "files", &files))
		return err_set(err, "%s is of another version", PROXY_PATH);
	strv_each(entry, &placeholders)
		env_put(&plan->env, *entry);
	/* The profile is not in the jail, and AWS's tools fail on one that they cannot find. */
	if (env_get(placeholders.v, "AWS_ACCESS_KEY_ID"))
		env_unset(&plan->env, "AWS_PROFILE");
	strv_each(path, &files)
		hide_file(plan, *path);
	return add_logins(plan, policy, logins, err);
}

int proxy_offer(struct plan *plan, const struct policy *policy, char *const *outside_env,
		bool in_job, int *state, struct err *err)
{
	auto_json struct json_object *answer = NULL;
	auto_strv struct strv secret = { 0 };
	auto_fd int kept = -1;
	const char *certificate;

	*state = -1;
	if (!policy->credentials || json_object_array_length(policy->credentials) == 0)
		return policy->net.ca_file ? add_trust(plan, policy, NULL, err) : 0;
	credential_variables(policy, &secret);
	strv_each(name, &secret)
		env_unset(&plan->env, *name);
	kept = memfd_create("sjail-proxy-state", MFD_CLOEXEC);
	if (kept < 0)
		return err_errno(err, "cannot make room for the proxy's state");
	answer = ask_proxy(policy, outside_env, in_job, kept, err);
	if (!answer || apply_answer(plan, policy, answer, err) < 0)
		return -1;
	certificate = json_get_str(answer, "certificate");
	if (certificate)
		*state = take_fd(&kept);
	/* A job inherits the variables that name these files, even if it is offered nothing. */
	if (!certificate && !policy->net.ca_file && !in_job)
		return 0;
	return add_trust(plan, policy, certificate, err);
}
