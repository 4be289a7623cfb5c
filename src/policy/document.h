/* Config files: comments, trailing commas, a BOM and CRLF are fine; a repeated key is not. */
#pragma once

#include "policy/policy.h"

#define CONFIG_BYTES_MAX (1 << 20)
#define PROJECT_CONFIG_BYTES_MAX (64 << 10)
#define CONFIG_DEPTH_MAX 16
#define PROJECT_CONFIG ".sjail.json"

/* Parses @data, which came from the file @name. */
struct json_object *document_parse(const char *data, size_t len, const char *name, struct err *err);

/* Returns 1 or 0; or -1 if it cannot be told, as behind a link that leads nowhere. */
int document_exists(const char *path, struct err *err);

/* These leave *@document NULL if there is no such file. */
int document_read(const char *path, struct json_object **document, struct err *err);
/* For a file that only the administrator may be able to change. */
int document_read_site(const char *path, struct json_object **document, struct err *err);
/* For the file that a jail may have written, at a canonical @path. */
int document_read_project(const char *path, struct json_object **document, struct err *err);
