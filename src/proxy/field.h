/*
 * Fields of a JSON document, named as "outer.inner". A key may itself hold dots: each step takes
 * the shortest key that the document has.
 */
#pragma once

#include "base/json.h"

/* NULL if there is none. */
struct json_object *field_get(struct json_object *document, const char *field);
/* Takes @value, and makes the objects on its way, with the keys that @model has there. */
void field_set(struct json_object *document, struct json_object *model, const char *field,
	       struct json_object *value);
