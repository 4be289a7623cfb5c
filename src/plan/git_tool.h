/* The system's git as a parser and editor of config files. It never sees a repository. */
#pragma once

#include "base/buf.h"
#include "base/json.h"

/*
 * What git reads in @text, without includes: each full name -> the array of its values, in order.
 * NULL if git is missing or refuses the text.
 */
struct json_object *git_tool_list(const struct buf *text);
/* Gives @name the array @values, or none for NULL, in @file. No jail may have written @file. */
int git_tool_set(const char *file, const char *name, struct json_object *values);
