#include "proxy/monitor/prepare.h"

#include <string.h>

#include "base/fd.h"
#include "base/mem.h"
#include "policy/proxy_kit.h"
#include "proxy/field.h"
#include "proxy/monitor/source.h"
#include "proxy/monitor/vault.h"
#include "proxy/placeholder.h"

struct prepared {
	const struct policy *policy;
	struct json_object *offered, *withheld, *logins;
	struct strv env, files;
};

static void prepared_free(struct prepared *prepared)
{
	json_object_put(prepared->offered);
	json_object_put(prepared->withheld);
	json_object_put(prepared->logins);
	strv_free(&prepared->env);
	strv_free(&prepared->files);
}
#define auto_prepared __attribute__((cleanup(prepared_free)))

static void mask_field(struct json_object *login, struct json_object *real,
		       const struct credential *credential, enum token_kind kind, const char *field)
{
	const char *token = field ? json_as_str(field_get(real, field)) : NULL;
	auto_free char *placeholder = placeholder_for(credential, kind, token);

	if (token)
		field_set(login, real, field, json_object_new_string(placeholder));
}

static void copy_field(struct json_object *login, struct json_object *real, const char *field)
{
	struct json_object *value = field ? field_get(real, field) : NULL;

	if (value)
		field_set(login, real, field, json_object_get(value));
}

/* Only what the entry names is copied: the rest of the real file may be other secrets. */
static int add_login(struct prepared *prepared, const struct credential *credential,
		     struct err *err)
{
	auto_json struct json_object *real =
		source_read_json(prepared->policy, credential->file, err);
	struct json_object *login =
		json_get(prepared->logins, credential->login.path, json_type_object);

	if (!real)
		return -1;
	if (!login) {
		login = json_object_new_object();
		json_object_object_add(prepared->logins, credential->login.path, login);
	}
	strv_each(field, &credential->login.keep)
		copy_field(login, real, *field);
	copy_field(login, real, credential->oauth.expires_ms_field);
	copy_field(login, real, credential->oauth.refreshed_at_field);
	mask_field(login, real, credential, TOKEN_ACCESS, credential->field);
	mask_field(login, real, credential, TOKEN_REFRESH, credential->oauth.refresh_field);
	mask_field(login, real, credential, TOKEN_ID, credential->oauth.id_field);
	return 0;
}

static int add_aws(struct prepared *prepared, const struct credential *credential, struct err *err)
{
	auto_strv struct strv files = { 0 };

	if (aws_probe(prepared->policy, credential, &files, err) < 0)
		return -1;
	strv_each(file, &files) {
		char *real = source_path(prepared->policy, *file, err);

		if (!real)
			return -1;
		strv_take(&prepared->files, real);
	}
	env_set(&prepared->env, "AWS_ACCESS_KEY_ID", PLACEHOLDER_AWS_KEY_ID);
	env_set(&prepared->env, "AWS_SECRET_ACCESS_KEY", PLACEHOLDER_AWS_SECRET);
	return 0;
}

/* A command is not run yet: it may be slow, and never be needed. */
static int add_token(struct prepared *prepared, const struct credential *credential,
		     struct err *err)
{
	auto_free char *secret = NULL;
	auto_free char *program = NULL;
	auto_free char *placeholder = NULL;

	if (credential->source == SOURCE_COMMAND)
		program = source_path(prepared->policy, credential->command.v[0], err);
	else
		secret = source_secret(prepared->policy, credential, err);
	if (!program && !secret)
		return -1;
	if (credential->login.path && add_login(prepared, credential, err) < 0)
		return -1;
	placeholder = placeholder_for(credential, TOKEN_ACCESS, secret);
	if (credential->env)
		env_set(&prepared->env, credential->env, placeholder);
	return 0;
}

static int consider(struct prepared *prepared, size_t index, bool in_job, struct err *err)
{
	auto_credential struct credential credential = { 0 };
	int result;

	if (credential_parse(&credential,
			     json_object_array_get_idx(prepared->policy->credentials, index),
			     err) < 0)
		return -1;
	if (in_job && !credential.jobs) {
		/* An agent would try its placeholder for minutes, so the proxy answers for the
		 * host. */
		if (prepared->policy->agent.name && !credential.scheme)
			json_object_array_add(prepared->withheld, json_object_new_int((int)index));
		return 0;
	}
	result = credential.source == SOURCE_AWS ? add_aws(prepared, &credential, err) :
						   add_token(prepared, &credential, err);
	if (result == 0)
		json_object_array_add(prepared->offered, json_object_new_int((int)index));
	else if (err->errnum != ENOENT && err->errnum != ENOTDIR)
		return err_prefix(err, "the credential %s", credential.name);
	return 0;
}

static int write_state(const struct prepared *prepared, int fd, struct buf *certificate,
		       struct err *err)
{
	auto_json struct json_object *state = json_object_new_object();
	auto_buf struct buf key = { 0 };
	const char *text;

	if (authority_make(&key, certificate, err) < 0)
		return -1;
	json_add_int(state, "version", PROXY_STATE_VERSION);
	json_add_str(state, "key", key.data);
	json_add_str(state, "certificate", certificate->data);
	json_object_object_add(state, "offered", json_object_get(prepared->offered));
	json_object_object_add(state, "withheld", json_object_get(prepared->withheld));
	text = json_text(state);
	return fd_write_all(fd, text, strlen(text)) < 0 ? err_errno(err, "cannot keep the state") :
							  0;
}

struct json_object *prepare_credentials(const struct policy *policy, bool in_job, int state,
					struct err *err)
{
	size_t count = policy->credentials ? json_object_array_length(policy->credentials) : 0;
	auto_prepared struct prepared prepared = { policy, json_object_new_array(),
						   .withheld = json_object_new_array(),
						   .logins = json_object_new_object() };
	auto_buf struct buf certificate = { 0 };
	struct json_object *result;

	for (size_t i = 0; i < count; i++)
		if (consider(&prepared, i, in_job, err) < 0)
			return NULL;
	if ((json_object_array_length(prepared.offered) > 0 ||
	     json_object_array_length(prepared.withheld) > 0 || proxy_checks_requests(policy)) &&
	    write_state(&prepared, state, &certificate, err) < 0)
		return NULL;
	result = json_object_new_object();
	json_add_str(result, "certificate", certificate.data);
	json_add_strv(result, "env", &prepared.env);
	json_object_object_add(result, "logins", json_object_get(prepared.logins));
	json_add_strv(result, "files", &prepared.files);
	return result;
}
