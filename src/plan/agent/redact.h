/*
 * Taking secrets out of an agent's settings. As with variables, a secret is known by its name or
 * its shape. A reference to a variable is no secret.
 */
#pragma once

#include "base/buf.h"
#include "base/json.h"

#define REDACTED "withheld-by-sjail"

/* Removes the members that are named like secrets, and replaces other strings that hold one. */
void redact_json(struct json_object *value);
/* Replaces such strings, and leaves out comments. False if a string is not closed. */
bool redact_toml(struct buf *out, const char *text);
/* For YAML and dotenv: leaves out the lines that set a secret, with those that continue them. */
void redact_lines(struct buf *out, const char *text);
/* For prose: replaces the lines that hold a secret. */
void redact_prose(struct buf *out, const char *text);
