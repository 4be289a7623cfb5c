#include "proxy/monitor/source.h"

#include <ctype.h>
#include <fcntl.h>
#include <signal.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/spawn.h"
#include "base/text.h"
#include "proxy/field.h"
#include "proxy/limits.h"

int source_absent(struct err *err, const char *what)
{
	err_set(err, "%s is absent", what);
	err->errnum = ENOENT;
	return -1;
}

char *source_path(const struct policy *policy, const char *path, struct err *err)
{
	auto_free char *full = credential_path(policy, path);

	return policy_trusted_path(policy, full, err);
}

int source_read_file(const struct policy *policy, const char *path, struct buf *text,
		     struct err *err)
{
	auto_free char *real = source_path(policy, path, err);

	if (!real)
		return -1;
	if (file_read(AT_FDCWD, real, text, CREDENTIAL_FILE_BYTES_MAX) < 0)
		return err_errno(err, "cannot read %s", path);
	return text->len > 0 ? 0 : source_absent(err, "the content of its file");
}

struct json_object *source_read_json(const struct policy *policy, const char *path, struct err *err)
{
	auto_buf struct buf text = { 0 };
	struct json_object *document;

	if (source_read_file(policy, path, &text, err) < 0)
		return NULL;
	document = json_parse(text.data, text.len, err);
	if (!document)
		err_prefix(err, "%s", path);
	return document;
}

/* An argument may be a script, or a file that the program obeys. */
static int check_argument(const struct policy *policy, const char *word, struct err *err)
{
	const char *equals = word[0] == '-' ? strchr(word, '=') : NULL;
	const char *path = equals ? equals + 1 : word;
	auto_free char *real = NULL;

	if (path[0] != '/' && !starts_with(path, "~/"))
		return 0;
	real = source_path(policy, path, err);
	return real || err->errnum != 0 ? 0 : -1;
}

/* The proxy's own environment holds other credentials' secrets. */
static void command_env(struct strv *env, const struct policy *policy)
{
	auto_strv struct strv secret = { 0 };

	strv_extend(env, environ);
	credential_variables(policy, &secret);
	strv_each(name, &secret)
		env_unset(env, *name);
	env_set(env, "PATH", SOURCE_PATH);
}

int source_run(const struct policy *policy, char *const *argv, struct buf *output, struct err *err)
{
	auto_free char *program = source_path(policy, argv[0], err);
	struct spawn spawn = { .path = program, .new_session = true, .death_signal = SIGKILL };
	auto_strv struct strv words = { 0 };
	auto_strv struct strv env = { 0 };
	int status;

	if (!program)
		return -1;
	for (char *const *word = argv; *word; word++) {
		if (word != argv && check_argument(policy, *word, err) < 0)
			return -1;
		strv_take(&words, credential_path(policy, *word));
	}
	command_env(&env, policy);
	spawn.argv = strv_array(&words);
	spawn.env = strv_array(&env);
	status = spawn_capture(&spawn, output, CREDENTIAL_FILE_BYTES_MAX, CREDENTIAL_COMMAND_MS,
			       err);
	if (status <= 0)
		return status;
	err_set(err, "%s ended with status %d", argv[0], status_to_exit(status));
	return err_remedy(err, "ask the user to run it outside the jail, to see why");
}

char *source_check_secret(const char *text, struct err *err)
{
	auto_free char *secret = NULL;
	size_t len;

	text = text ? text + strspn(text, " \t\r\n") : "";
	for (len = strlen(text); len > 0 && isspace((unsigned char)text[len - 1]);)
		len--;
	secret = xstrndup(text, len);
	if (len == 0)
		source_absent(err, "the secret");
	else if (len > SECRET_BYTES_MAX || text_has_control(secret))
		err_set(err, "the secret is not one line of at most %d bytes", SECRET_BYTES_MAX);
	else
		return take_ptr(&secret);
	return NULL;
}

static char *secret_in_field(const struct policy *policy, const struct credential *credential,
			     struct err *err)
{
	auto_json struct json_object *document = source_read_json(policy, credential->file, err);

	if (!document)
		return NULL;
	return source_check_secret(json_as_str(field_get(document, credential->field)), err);
}

char *source_secret(const struct policy *policy, const struct credential *credential,
		    struct err *err)
{
	auto_buf struct buf text = { 0 };

	if (credential->source == SOURCE_ENV)
		return source_check_secret(env_get(environ, credential->env), err);
	if (credential->field)
		return secret_in_field(policy, credential, err);
	if (credential->file ? source_read_file(policy, credential->file, &text, err) < 0 :
			       source_run(policy, credential->command.v, &text, err) < 0)
		return NULL;
	return source_check_secret(buf_str(&text), err);
}
