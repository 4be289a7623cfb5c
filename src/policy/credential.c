#include "policy/credential.h"

#include <ctype.h>
#include <strings.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/schema.h"
#include "base/text.h"

#define EXPIRES_DEFAULT 300
#define EXPIRES_MAX 86400
#define ESCAPE_LAYERS_MAX 4
#define ALNUM "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

static const struct schema_row login_keys[] = {
	{ .name = "path", .required = true },
	{ .name = "keep", .count = SCHEMA_ONE_OR_MORE },
	{ 0 },
};

static const struct schema_row oauth_keys[] = {
	{ .name = "host", .count = SCHEMA_ONE_OR_MORE, .required = true },
	{ .name = "path", .required = true },
	{ .name = "refresh_field", .required = true },
	{ .name = "id_field" },
	{ .name = "expires_ms_field" },
	{ .name = "refreshed_at_field" },
	{ 0 },
};

static const struct schema_row aws_keys[] = {
	{ .name = "services",
	  .count = SCHEMA_ONE_OR_MORE,
	  .required = true,
	  .alphabet = ALNUM "-" },
	{ .name = "regions", .count = SCHEMA_ONE_OR_MORE, .required = true, .alphabet = ALNUM "-" },
	{ .name = "profile" },
	{ 0 },
};

static const struct schema_row entry_keys[] = {
	{ .name = "name" },
	{ .name = "host", .count = SCHEMA_ONE_OR_MORE, .required = true },
	{ .name = "port", .type = SCHEMA_NUMBER },
	{ .name = "path" },
	{ .name = "header", .alphabet = ALNUM "-_" },
	{ .name = "scheme", .alphabet = ALNUM "-_" },
	{ .name = "user" },
	{ .name = "env", .alphabet = ALNUM "_" },
	{ .name = "prefix", .alphabet = ALNUM "-_." },
	{ .name = "file" },
	{ .name = "field" },
	{ .name = "command", .count = SCHEMA_ONE_OR_MORE },
	{ .name = "expires", .type = SCHEMA_NUMBER },
	{ .name = "jobs", .type = SCHEMA_FLAG },
	{ .name = "login", .type = SCHEMA_SECTION, .rows = login_keys },
	{ .name = "oauth", .type = SCHEMA_SECTION, .rows = oauth_keys },
	{ .name = "aws", .type = SCHEMA_SECTION, .rows = aws_keys },
	{ 0 },
};

/* Keys that mean nothing without another, and keys that rule each other out. */
static const char *const needs[][2] = {
	{ "field", "file" },  { "login", "field" },	{ "oauth", "field" },
	{ "user", "scheme" }, { "expires", "command" },
};
static const char *const excludes[][2] = {
	{ "file", "command" }, { "aws", "env" },    { "aws", "file" },	 { "aws", "command" },
	{ "aws", "header" },   { "aws", "scheme" }, { "aws", "prefix" },
};

/* The proxy writes these itself. */
static const char *const own_headers[] = {
	"host",	   "content-length",	  "transfer-encoding", "connection",
	"upgrade", "proxy-authorization", "accept-encoding",
};

static bool has(struct json_object *object, const char *key)
{
	return json_object_object_get_ex(object, key, NULL);
}

static int check_combination(struct json_object *entry, struct err *err)
{
	for (size_t i = 0; i < ARRAY_LEN(needs); i++)
		if (has(entry, needs[i][0]) && !has(entry, needs[i][1]))
			return err_set(err, "'%s' needs '%s'", needs[i][0], needs[i][1]);
	for (size_t i = 0; i < ARRAY_LEN(excludes); i++)
		if (has(entry, excludes[i][0]) && has(entry, excludes[i][1]))
			return err_set(err, "'%s' cannot go with '%s'", excludes[i][0],
				       excludes[i][1]);
	if (!has(entry, "env") && !has(entry, "file") && !has(entry, "command") &&
	    !has(entry, "aws")) {
		err_set(err, "the credential has no source");
		return err_remedy(err, "add one of: env, file, command, aws");
	}
	if (!has(entry, "env") && !has(entry, "login") && !has(entry, "scheme") &&
	    !has(entry, "aws")) {
		err_set(err, "nothing in the jail could use this credential");
		return err_remedy(err, "add 'env' or 'login' to hold its placeholder, or 'scheme'");
	}
	return 0;
}

static void get_list(struct json_object *object, const char *key, struct strv *list)
{
	const char *one = json_get_str(object, key);

	if (one)
		strv_push(list, one);
	else if (object)
		json_get_strv(object, key, list);
}

static int parse_target(struct credential_target *target, struct json_object *object,
			struct err *err)
{
	int64_t port = json_get_int(object, "port", 443);
	auto_strv struct strv hosts = { 0 };

	if (port < 1 || port > PORT_MAX)
		return err_set(err, "port: must be from 1 to %d", PORT_MAX);
	target->path = has(object, "path") ? json_get_str(object, "path") : "/";
	if (target->path[0] != '/' || strpbrk(target->path, "?# "))
		return err_set(err, "path: must start with /, and have no query");
	get_list(object, "host", &hosts);
	strv_each(text, &hosts) {
		struct hostrule *rule = ARRAY_PUSH(target->hosts, target->host_count);

		if (hostrule_parse(rule, *text, err) < 0)
			return err_prefix(err, "host");
		if (rule->kind == HOSTRULE_ANY || strchr(*text, '/'))
			return err_set(err, "host: '%s' is too wide for a secret", *text);
		if (rule->port_low == 1 && rule->port_high == PORT_MAX)
			rule->port_low = rule->port_high = (unsigned int)port;
	}
	return 0;
}

static void read_entry(struct credential *credential, struct json_object *entry)
{
	struct json_object *login = json_get(entry, "login", json_type_object);
	struct json_object *oauth = json_get(entry, "oauth", json_type_object);
	struct json_object *aws = json_get(entry, "aws", json_type_object);
	const char *source_name = "aws";

	credential->header = has(entry, "header") ? json_get_str(entry, "header") : "Authorization";
	credential->scheme = json_get_str(entry, "scheme");
	credential->user = json_get_str(entry, "user");
	credential->env = json_get_str(entry, "env");
	credential->prefix = json_get_str(entry, "prefix");
	credential->file = json_get_str(entry, "file");
	credential->field = json_get_str(entry, "field");
	get_list(entry, "command", &credential->command);
	credential->expires = json_get_int(entry, "expires", EXPIRES_DEFAULT);
	credential->jobs = json_get_bool(entry, "jobs");
	credential->login.path = json_get_str(login, "path");
	get_list(login, "keep", &credential->login.keep);
	credential->oauth.refresh_field = json_get_str(oauth, "refresh_field");
	credential->oauth.id_field = json_get_str(oauth, "id_field");
	credential->oauth.expires_ms_field = json_get_str(oauth, "expires_ms_field");
	credential->oauth.refreshed_at_field = json_get_str(oauth, "refreshed_at_field");
	get_list(aws, "services", &credential->aws.services);
	get_list(aws, "regions", &credential->aws.regions);
	credential->aws.profile = json_get_str(aws, "profile");

	if (aws) {
		credential->source = SOURCE_AWS;
	} else if (credential->file) {
		credential->source = SOURCE_FILE;
		source_name = credential->file;
	} else if (credential->command.n > 0) {
		credential->source = SOURCE_COMMAND;
		source_name = credential->command.v[0];
	} else {
		source_name = credential->env;
	}
	credential->name = has(entry, "name") ? json_get_str(entry, "name") : source_name;
}

static bool is_rooted(const char *path)
{
	return path[0] == '/' || starts_with(path, "~/");
}

/* Is one of two dotted fields the other, or inside it? */
static bool fields_overlap(const char *a, const char *b)
{
	size_t len;

	if (!b)
		return false;
	len = strlen(a) < strlen(b) ? strlen(a) : strlen(b);
	return strncmp(a, b, len) == 0 && (!a[len] || a[len] == '.') && (!b[len] || b[len] == '.');
}

static int check_login(const struct credential *credential, struct err *err)
{
	const char *path = credential->login.path;

	if (path && (!starts_with(path, "~/") || strstr(path, "/..") || ends_with(path, "/")))
		return err_set(err, "login: path: must name a file beneath ~/");
	strv_each(field, &credential->login.keep)
		if (fields_overlap(*field, credential->field) ||
		    fields_overlap(*field, credential->oauth.refresh_field) ||
		    fields_overlap(*field, credential->oauth.id_field))
			return err_set(err, "login: keep: '%s' would copy a secret", *field);
	return 0;
}

static int check_values(const struct credential *credential, struct err *err)
{
	bool basic = credential->scheme && strcasecmp(credential->scheme, "Basic") == 0;

	for (size_t i = 0; i < ARRAY_LEN(own_headers); i++)
		if (strcasecmp(credential->header, own_headers[i]) == 0)
			return err_set(err, "header: %s cannot carry a secret", credential->header);
	if (basic != (credential->user != NULL) || (basic && strchr(credential->user, ':')))
		return err_set(err, "the scheme Basic, and no other, needs a 'user' with no colon");
	if (credential->file && !is_rooted(credential->file))
		return err_set(err, "file: must start with / or ~/");
	if (credential->command.n > 0 && !is_rooted(credential->command.v[0])) {
		err_set(err, "command: the program must start with / or ~/");
		return err_remedy(err, "write it as [\"/usr/bin/program\", \"argument\"]");
	}
	if (credential->expires < 0 || credential->expires > EXPIRES_MAX)
		return err_set(err, "expires: must be from 0 to %d seconds", EXPIRES_MAX);
	if (credential->jobs && credential->source == SOURCE_ENV) {
		err_set(err, "jobs: a variable's secret never travels to a job");
		return err_remedy(err, "keep it in a file, and name that with 'file'");
	}
	if (credential->jobs && credential->source == SOURCE_AWS && !credential->aws.profile) {
		err_set(err, "jobs: AWS's variables never travel to a job");
		return err_remedy(err, "name the keys' profile with aws.profile");
	}
	return check_login(credential, err);
}

int credential_parse(struct credential *credential, struct json_object *entry, struct err *err)
{
	struct json_object *oauth;

	*credential = (struct credential){ 0 };
	if (schema_check(entry_keys, entry, err) < 0 || check_combination(entry, err) < 0)
		return -1;
	read_entry(credential, entry);
	if (parse_target(&credential->target, entry, err) < 0)
		return -1;
	oauth = json_get(entry, "oauth", json_type_object);
	if (oauth && parse_target(&credential->oauth.target, oauth, err) < 0)
		return err_prefix(err, "oauth");
	return check_values(credential, err);
}

void credential_free(struct credential *credential)
{
	free(credential->target.hosts);
	free(credential->oauth.target.hosts);
	strv_free(&credential->command);
	strv_free(&credential->login.keep);
	strv_free(&credential->aws.services);
	strv_free(&credential->aws.regions);
	*credential = (struct credential){ 0 };
}

int credential_check(struct json_object *entry, struct err *err)
{
	auto_credential struct credential credential = { 0 };

	return credential_parse(&credential, entry, err);
}

char *credential_path(const struct policy *policy, const char *path)
{
	return starts_with(path, "~/") ? path_join(policy->home, path + 2) : xstrdup(path);
}

void credential_variables(const struct policy *policy, struct strv *names)
{
	size_t count = policy->credentials ? json_object_array_length(policy->credentials) : 0;

	for (size_t i = 0; i < count; i++) {
		struct json_object *entry = json_object_array_get_idx(policy->credentials, i);
		const char *name = json_get_str(entry, "env");

		if (name)
			strv_push(names, name);
		if (has(entry, "aws"))
			strv_split(names,
				   "AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN",
				   " ");
	}
}

bool credential_target_has_host(const struct credential_target *target, const struct host *host,
				unsigned int port)
{
	for (size_t i = 0; i < target->host_count; i++)
		if (hostrule_matches(&target->hosts[i], host, port))
			return true;
	return false;
}

/* Decodes one layer of escapes in place, leaving out a NUL. Returns whether there was one. */
static bool unescape(char *text)
{
	const char *from = text;
	char *to = text;

	for (; *from; from++) {
		*to = *from;
		if (from[0] == '%' && isxdigit((unsigned char)from[1]) &&
		    isxdigit((unsigned char)from[2])) {
			*to = (char)strtoul((char[]){ from[1], from[2], '\0' }, NULL, 16);
			from += 2;
		}
		to += *to != '\0';
	}
	*to = '\0';
	return to != from;
}

/* Servers differ in how often they decode before they resolve "..", and in what is a dot. */
static bool may_climb(const char *path)
{
	static const char *const spellings[] = { "..", "%u002e", "\xc0", "\xe0\x80", "\xf0\x80" };
	auto_free char *plain = xstrdup(path);

	for (int layers = 0; unescape(plain);)
		if (++layers > ESCAPE_LAYERS_MAX)
			return true;
	for (size_t i = 0; i < ARRAY_LEN(spellings); i++)
		if (strcasestr(plain, spellings[i]))
			return true;
	return false;
}

bool credential_target_has_path(const struct credential_target *target, const char *path)
{
	auto_free char *bare = xstrndup(path, strcspn(path, "?"));
	size_t len = strlen(target->path);

	if (!starts_with(bare, target->path))
		return false;
	if (len == 1)
		return true;
	return (target->path[len - 1] == '/' || bare[len] == '/' || !bare[len]) && !may_climb(bare);
}
