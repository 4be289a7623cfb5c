#include "proxy/monitor/aws.h"

#include <ctype.h>
#include <errno.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "proxy/monitor/source.h"

#define EARLY_SECONDS 300    /* keys are fetched again this long before they expire */
#define UNDATED_SECONDS 3600 /* for a process that names no expiry */

void aws_keys_free(struct aws_keys *keys)
{
	free(keys->id);
	free(keys->secret);
	free(keys->token);
	*keys = (struct aws_keys){ 0 };
}

struct digest aws_derive_key(const struct aws_keys *keys, time_t now, const char *region,
			     const char *service)
{
	auto_free char *root = xasprintf("AWS4%s", keys->secret);
	struct digest key;
	struct tm when;
	char day[32];

	if (!gmtime_r(&now, &when) || !strftime(day, sizeof(day), "%Y%m%d", &when))
		abort();
	key = digest_keyed(root, strlen(root), day);
	key = digest_keyed(&key, sizeof(key), region);
	key = digest_keyed(&key, sizeof(key), service);
	return digest_keyed(&key, sizeof(key), "aws4_request");
}

static char *trim(char *text)
{
	size_t len = strlen(text);

	while (len > 0 && isspace((unsigned char)text[len - 1]))
		text[--len] = '\0';
	return text + strspn(text, " \t");
}

void aws_parse_section(const char *text, const char *section, struct strv *settings)
{
	auto_strv struct strv lines = { 0 };
	bool inside = false;

	strv_split(&lines, text, "\n");
	strv_each(item, &lines) {
		char *line = trim(*item), *split = strchr(line, line[0] == '[' ? ']' : '=');

		if (!split || line[0] == '#' || line[0] == ';')
			continue;
		*split = '\0';
		if (line[0] == '[')
			inside = streq(trim(line + 1), section);
		else if (inside)
			env_set(settings, trim(line), trim(split + 1));
	}
}

bool aws_split_command(const char *line, struct strv *words)
{
	auto_buf struct buf word = { 0 };
	bool in_word = false;
	char quote = '\0';

	for (; *line; line++) {
		if (!quote && isblank((unsigned char)*line)) {
			if (in_word)
				strv_take(words, buf_take(&word));
			in_word = false;
			continue;
		}
		in_word = true;
		if (*line == '\\' && quote != '\'' && line[1])
			buf_add_char(&word, *++line);
		else if (*line == quote)
			quote = '\0';
		else if (!quote && (*line == '"' || *line == '\''))
			quote = *line;
		else
			buf_add_char(&word, *line);
	}
	if (in_word)
		strv_take(words, buf_take(&word));
	return !quote;
}

static const char *variable(const char *name, const char *absent)
{
	const char *value = env_get(environ, name);

	return value && value[0] ? value : absent;
}

static int read_section(const struct policy *policy, const char *path, const char *section,
			struct strv *settings, struct strv *files, struct err *err)
{
	auto_buf struct buf text = { 0 };

	if (source_read_file(policy, path, &text, err) < 0)
		return err->errnum == ENOENT ? 0 : -1;
	aws_parse_section(text.data, section, settings);
	strv_push(files, path);
	return 0;
}

/* As in AWS's own tools, the variables win unless a profile was asked for by name. */
static int read_settings(const struct policy *policy, const struct credential *credential,
			 struct strv *settings, struct strv *files, struct err *err)
{
	const char *profile = credential->aws.profile ?: variable("AWS_PROFILE", "default");
	auto_free char *titled = xasprintf("profile %s", profile);

	if (!credential->aws.profile && variable("AWS_ACCESS_KEY_ID", NULL)) {
		env_set(settings, "aws_access_key_id", variable("AWS_ACCESS_KEY_ID", ""));
		env_set(settings, "aws_secret_access_key", variable("AWS_SECRET_ACCESS_KEY", ""));
		env_set(settings, "aws_session_token", variable("AWS_SESSION_TOKEN", ""));
		return 0;
	}
	if (read_section(policy, variable("AWS_CONFIG_FILE", "~/.aws/config"),
			 streq(profile, "default") ? profile : titled, settings, files, err) < 0 ||
	    read_section(policy, variable("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
			 profile, settings, files, err) < 0)
		return -1;
	if (env_get(settings->v, "aws_access_key_id") || env_get(settings->v, "credential_process"))
		return 0;
	return source_absent(err, "an AWS profile with keys or a credential_process");
}

int aws_probe(const struct policy *policy, const struct credential *credential, struct strv *files,
	      struct err *err)
{
	auto_strv struct strv settings = { 0 };

	return read_settings(policy, credential, &settings, files, err);
}

static int set_keys(struct aws_keys *keys, const char *id, const char *secret, const char *token,
		    struct err *err)
{
	aws_keys_free(keys);
	keys->id = source_check_secret(id, err);
	keys->secret = keys->id ? source_check_secret(secret, err) : NULL;
	if (!keys->secret)
		return -1;
	keys->token = source_check_secret(token, err);
	return keys->token || err->errnum == ENOENT ? 0 : -1;
}

static void find_program(char **word)
{
	auto_strv struct strv dirs = { 0 };

	strv_split(&dirs, SOURCE_PATH, ":");
	strv_each(dir, &dirs) {
		auto_free char *path = path_join(*dir, *word);

		if (!strchr(*word, '/') && access(path, X_OK) == 0)
			str_replace(word, take_ptr(&path));
	}
}

/* RFC 3339. A time that cannot be read counts as past. */
static time_t parse_expiry(const char *text)
{
	struct tm when = { 0 }, zone = { 0 };
	const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &when);

	if (!rest || !strptime(rest + strspn(rest, ".0123456789"), "%z", &zone))
		return 0;
	return timegm(&when) - zone.tm_gmtoff;
}

static int run_process(const struct policy *policy, const char *line, struct aws_keys *keys,
		       struct err *err)
{
	auto_json struct json_object *answer = NULL;
	auto_strv struct strv words = { 0 };
	auto_buf struct buf output = { 0 };
	const char *expiry;

	if (!aws_split_command(line, &words) || words.n == 0)
		return err_set(err, "credential_process is not a command line");
	find_program(&words.v[0]);
	if (source_run(policy, words.v, &output, err) < 0)
		return err_prefix(err, "credential_process");
	answer = json_parse(output.data, output.len, err);
	if (json_get_int(answer, "Version", 0) != 1)
		return err_set(err, "credential_process did not print JSON of Version 1");
	if (set_keys(keys, json_get_str(answer, "AccessKeyId"),
		     json_get_str(answer, "SecretAccessKey"), json_get_str(answer, "SessionToken"),
		     err) < 0)
		return err_prefix(err, "credential_process");
	expiry = json_get_str(answer, "Expiration");
	keys->stale_at =
		expiry ? parse_expiry(expiry) - EARLY_SECONDS : time(NULL) + UNDATED_SECONDS;
	return 0;
}

int aws_fetch(const struct policy *policy, const struct credential *credential,
	      struct aws_keys *keys, struct err *err)
{
	auto_strv struct strv settings = { 0 };
	auto_strv struct strv files = { 0 };

	if (read_settings(policy, credential, &settings, &files, err) < 0)
		return -1;
	/* Those keys are only the means to another identity, which they must not stand in for. */
	if (env_get(settings.v, "role_arn")) {
		err_set(err, "the AWS profile assumes a role, which sjail does not do itself");
		return err_remedy(err, "use a profile whose credential_process is `aws configure "
				       "export-credentials --profile ROLE`");
	}
	if (!env_get(settings.v, "aws_access_key_id"))
		return run_process(policy, env_get(settings.v, "credential_process"), keys, err);
	return set_keys(keys, env_get(settings.v, "aws_access_key_id"),
			env_get(settings.v, "aws_secret_access_key"),
			env_get(settings.v, "aws_session_token"), err);
}
