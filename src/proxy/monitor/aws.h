/* AWS keys: from the variables, from a profile, or from a profile's credential_process. */
#pragma once

#include <time.h>

#include "policy/credential.h"
#include "proxy/digest.h"

struct aws_keys {
	char *id, *secret;
	char *token;	 /* NULL for long-term keys */
	time_t stale_at; /* from when they must be fetched again */
};

void aws_keys_free(struct aws_keys *keys);
#define auto_aws_keys __attribute__((cleanup(aws_keys_free)))

/* Fails with ENOENT if there are none. Runs nothing, and appends the files that it read. */
int aws_probe(const struct policy *policy, const struct credential *credential, struct strv *files,
	      struct err *err);
/* Replaces @keys with the present ones. */
int aws_fetch(const struct policy *policy, const struct credential *credential,
	      struct aws_keys *keys, struct err *err);

/* The SigV4 key for the day of @now. */
struct digest aws_derive_key(const struct aws_keys *keys, time_t now, const char *region,
			     const char *service);

/* Adds the settings in [@section] of the file @text to @settings, as NAME=value. */
void aws_parse_section(const char *text, const char *section, struct strv *settings);
/* Splits a command line at blanks, minding quotes and backslashes. False if a quote is open. */
bool aws_split_command(const char *line, struct strv *words);
