/* Checking a JSON object against a table of its members. No row means refused. */
#pragma once

#include "base/json.h"

#define SCHEMA_ENTRIES_MAX 64 /* in a SCHEMA_LIST */

enum schema_type {
	SCHEMA_TEXT, /* not empty, and on one line */
	SCHEMA_NUMBER,
	SCHEMA_FLAG,
	SCHEMA_SECTION, /* an object that @rows describes */
	SCHEMA_MAP,	/* an object of texts; @alphabet and @check judge its names */
	SCHEMA_ANY,	/* the caller checks it */
};

enum schema_count {
	SCHEMA_ONE,
	SCHEMA_LIST,	    /* an array, which may be empty */
	SCHEMA_ONE_OR_MORE, /* a value, or an array that is not empty */
};

/* A table ends with a NULL name. */
struct schema_row {
	const char *name;
	enum schema_type type;
	enum schema_count count;
	bool required;
	const char *alphabet; /* the bytes that a text may hold; NULL for any */
	int (*check)(const char *text, struct err *err);
	const struct schema_row *rows;
};

/* The error starts with the path of the faulty member. */
int schema_check(const struct schema_row *rows, struct json_object *object, struct err *err);
