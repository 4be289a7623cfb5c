/* What sjail takes for a secret: places in a home, names of variables, and shapes of values. */
#pragma once

#include <stdbool.h>

/* Relative to the home; NULL-terminated. */
extern const char *const secret_stores[];

bool secret_name(const char *name);
/* Does @value hold a known kind of token, a private key, or a URL with a password? */
bool secret_value(const char *value);

struct policy;
/*
 * Hides the files that an AWS credential could be read from. As rules, they hold without a proxy,
 * and in jobs, which lack the variables of @env that name them.
 */
void secret_hide_aws(struct policy *policy, char *const *env);
