/* Git's config files, read without running git. */
#pragma once

#include "base/buf.h"
#include "base/json.h"

#define GITCONFIG_MAX (1U << 20)
/* Longer names are cut: they are of no use, and each setting holds a copy. */
#define GITCONFIG_NAME_MAX 255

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
/* The file that @setting, which is in @file, includes; or NULL. The caller frees it. */
char *gitconfig_included(const struct git_setting *setting, const char *file, const char *home);
/* SECTION.KEY or SECTION.SUBSECTION.KEY. The caller frees it. */
char *gitconfig_name(const struct git_setting *setting) __attribute__((returns_nonnull));
/* Appends a config file that holds @settings, as git_tool_list() gives them. */
void gitconfig_write_list(struct buf *out, struct json_object *settings);
/*
 * Appends a config file with only those settings that are known to hold no secret. A filter is
 * never left out, since git would then commit a file as it is: one that cannot run stops git
 * instead.
 */
void gitconfig_write_safe(struct buf *out, const struct gitconfig *config);
