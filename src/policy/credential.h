/*
 * The entries of policy->credentials; docs/credentials.md describes each key. They name where a
 * secret comes from and where it may go, and never hold one.
 */
#pragma once

#include "policy/hostrule.h"

#define CREDENTIALS_MAX 64

enum credential_source {
	SOURCE_ENV,
	SOURCE_FILE,
	SOURCE_COMMAND,
	SOURCE_AWS,
};

/* Where requests get a secret: these hosts, over TLS, under this path. */
struct credential_target {
	struct hostrule *hosts; /* each with its ports: 443 unless the entry says otherwise */
	size_t host_count;
	const char *path;
};

/* Strings point into the JSON entry, and are NULL where it leaves them out. */
struct credential {
	const char *name; /* for logs: "name", or else what the source is called */
	enum credential_source source;
	struct credential_target target;
	const char *header;
	const char *scheme, *user; /* to add the header to requests that lack it */
	const char *env;    /* holds the placeholder inside; for SOURCE_ENV, the source too */
	const char *prefix; /* of the placeholder */
	const char *file, *field;
	struct strv command;
	int64_t expires; /* seconds for which a command's output is used */
	bool jobs;
	struct {
		const char *path; /* a JSON file in the jail's home, with placeholders */
		struct strv keep; /* fields of the real file to copy into it */
	} login;
	struct {
		struct credential_target target; /* the token endpoint; no hosts without OAuth */
		const char *refresh_field, *id_field;
		const char *expires_ms_field, *refreshed_at_field;
	} oauth;
	struct {
		struct strv services, regions;
		const char *profile;
	} aws;
};

/* Fills @credential, which the caller frees even on failure. @entry must outlive it. */
int credential_parse(struct credential *credential, struct json_object *entry, struct err *err);
void credential_free(struct credential *credential);
#define auto_credential __attribute__((cleanup(credential_free)))

/* For config: is @entry a valid element of "credentials"? The error names the key. */
int credential_check(struct json_object *entry, struct err *err);

/* @path with a leading ~/ spelled out. The caller frees it. */
char *credential_path(const struct policy *policy, const char *path);
/* Appends the variables outside that hold a secret of @policy's credentials. */
void credential_variables(const struct policy *policy, struct strv *names);

bool credential_target_has_host(const struct credential_target *target, const struct host *host,
				unsigned int port);
/* @path is as on the wire, and may have a query. No spelling of ".." leaves the prefix. */
bool credential_target_has_path(const struct credential_target *target, const char *path);
