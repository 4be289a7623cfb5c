/* Git's config files, read without running git. */
#pragma once

#include "base/buf.h"

#define GITCONFIG_MAX (1U << 20)

struct git_setting {
	char *section;	  /* in lower case, like @key */
	char *subsection; /* or NULL */
	char *key;
	char *value; /* "true" for a bare key */
};

struct gitconfig {
	struct git_setting *v;
	size_t n;
};

void gitconfig_free(struct gitconfig *config);
#define auto_gitconfig __attribute__((cleanup(gitconfig_free)))

/* Appends the settings in @text, up to the first line that git would refuse. Follows no include. */
void gitconfig_parse(struct gitconfig *config, const char *text);
/* Is @setting @section.@key, in any subsection? */
bool gitconfig_is(const struct git_setting *setting, const char *section, const char *key);
/* Appends a config file with only those settings that are known to hold no secret. */
void gitconfig_write_safe(struct buf *out, const struct gitconfig *config);
