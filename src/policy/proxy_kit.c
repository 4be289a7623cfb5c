#include "policy/proxy_kit.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "policy/credential.h"
#include "policy/grants.h"
#include "policy/helper_env.h"

#define ANSWER_BYTES_MAX (4U << 20)
#define BUNDLE_BYTES_MAX (16U << 20)
#define PREPARE_MS 60000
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

static int add_trust(struct proxy_kit *kit, struct strv *env, const struct policy *policy,
		     const char *certificate, struct err *err)
{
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

	kit->extra_authorities = xstrdup(extra.len ? extra.data : bundle.data);
	kit->bundle = buf_take(&bundle);
	kit->system_bundle = take_ptr(&system);
	for (size_t i = 0; i < ARRAY_LEN(bundle_variables); i++)
		env_set(env, bundle_variables[i], INSIDE_BUNDLE);
	env_set(env, "NODE_EXTRA_CA_CERTS", INSIDE_EXTRA_CA);
	return 0;
}

static int remove_unless_directory(int parent, const char *name)
{
	unlinkat(parent, name, 0); /* fails on a directory, as it should */
	return 0;
}

/* An earlier jail may have left anything there. What is in the way is removed, never followed. */
static int write_in_home(const char *home, const char *path, const char *text)
{
	const char *name = path_base(path);
	auto_free char *parent = xstrndup(path, (size_t)(name - path));
	auto_fd int top = open(home, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	auto_fd int dir =
		top < 0 ? -1 : file_make_dirs_nolinks(top, parent, 0700, remove_unless_directory);

	if (dir < 0)
		return -1;
	if (file_replace(dir, name, text, strlen(text), 0600) == 0)
		return 0;
	if (errno != EISDIR || file_remove_tree(dir, name) < 0)
		return -1;
	return file_replace(dir, name, text, strlen(text), 0600);
}

int proxy_login_write(const struct proxy_login *login, const char *home, struct err *err)
{
	if (write_in_home(home, login->path, login->text) < 0)
		return err_errno(err, "cannot write %s in %s", login->path, home);
	return 0;
}

static int take_answer(struct proxy_kit *kit, struct strv *env, struct json_object *answer,
		       struct err *err)
{
	struct json_object *logins = json_get(answer, "logins", json_type_object);
	auto_strv struct strv placeholders = { 0 };

	if (!logins || !json_get_strv(answer, "env", &placeholders) ||
	    !json_get_strv(answer, "files", &kit->secret_files))
		return err_set(err, "%s is of another version", PROXY_PATH);
	strv_each(entry, &placeholders)
		env_put(env, *entry);
	/* The client lacks the profile, and AWS's tools fail on one that they cannot find. */
	if (env_get(placeholders.v, "AWS_ACCESS_KEY_ID"))
		env_unset(env, "AWS_PROFILE");
	json_object_object_foreach(logins, spelled, login) {
		struct proxy_login *added = ARRAY_PUSH(kit->logins, kit->login_count);

		added->path = xstrdup(spelled + strlen("~/"));
		added->text = xasprintf("%s\n", json_text(login));
	}
	return 0;
}

bool proxy_checks_requests(const struct policy *policy)
{
	__attribute__((cleanup(grants_free))) struct rules grants = { 0 };
	struct err ignored;

	return hostrule_any_limit(&policy->net.allow) ||
	       hostrule_any_limit(&policy->net.allow_ceiling) ||
	       (grants_read(policy, &grants, &ignored) == 0 && hostrule_any_limit(&grants));
}

int proxy_kit_make(struct proxy_kit *kit, const struct policy *policy, struct strv *env,
		   char *const *outside_env, bool in_job, struct err *err)
{
	auto_json struct json_object *answer = NULL;
	auto_strv struct strv secret = { 0 };
	auto_fd int kept = -1;
	const char *certificate;

	if ((!policy->credentials || json_object_array_length(policy->credentials) == 0) &&
	    !proxy_checks_requests(policy))
		return policy->net.ca_file ? add_trust(kit, env, policy, NULL, err) : 0;
	credential_variables(policy, &secret);
	strv_each(name, &secret)
		env_unset(env, *name);
	/* In the place of a closed stdin, the authority's key would be handed to the client. */
	kept = fd_fill_stdio() < 0 ? -1 : memfd_create("sjail-proxy-state", MFD_CLOEXEC);
	if (kept < 0)
		return err_errno(err, "cannot make room for the proxy's state");
	answer = ask_proxy(policy, outside_env, in_job, kept, err);
	if (!answer || take_answer(kit, env, answer, err) < 0)
		return -1;
	certificate = json_get_str(answer, "certificate");
	if (certificate)
		kit->state = take_fd(&kept);
	/* A job inherits the variables that name these files, even without a credential. */
	if (!certificate && !policy->net.ca_file && !in_job)
		return 0;
	return add_trust(kit, env, policy, certificate, err);
}

void proxy_kit_free(struct proxy_kit *kit)
{
	fd_release(&kit->state);
	free(kit->extra_authorities);
	free(kit->bundle);
	free(kit->system_bundle);
	for (size_t i = 0; i < kit->login_count; i++) {
		free(kit->logins[i].path);
		free(kit->logins[i].text);
	}
	free(kit->logins);
	strv_free(&kit->secret_files);
}

/* Programs differ in which case they read. */
static void set_both_cases(struct strv *env, const char *name, const char *value)
{
	auto_free char *upper = xstrdup(name);

	for (char *at = upper; *at; at++)
		*at = (char)toupper((unsigned char)*at);
	env_set(env, name, value);
	env_set(env, upper, value);
}

void proxy_set_variables(struct strv *env, const char *url)
{
	set_both_cases(env, "http_proxy", url);
	set_both_cases(env, "https_proxy", url);
	set_both_cases(env, "all_proxy", url);
	set_both_cases(env, "no_proxy", "localhost,127.0.0.1,::1");
	env_set(env, "NODE_USE_ENV_PROXY", "1");
}

void proxy_env(struct strv *env, const struct policy *policy, char *const *outside_env)
{
	auto_strv struct strv names = { 0 };

	/* For a site's proxy, for AWS profiles, and for commands that ask a keyring or Kerberos. */
	strv_split(&names,
		   "http_proxy https_proxy all_proxy no_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY "
		   "NO_PROXY AWS_PROFILE AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE "
		   "DBUS_SESSION_BUS_ADDRESS XDG_RUNTIME_DIR KRB5CCNAME "
		   "SLURM_JOB_ID SLURMD_NODENAME",
		   " ");
	credential_variables(policy, &names);
	strv_each(name, &names)
		if (env_get(outside_env, *name))
			env_set(env, *name, env_get(outside_env, *name));
	env_set(env, "PATH", "/usr/bin:/bin");
	env_set(env, "HOME", policy->home);
	env_set(env, "USER", policy->user);
	env_set(env, "LOGNAME", policy->user);
}
