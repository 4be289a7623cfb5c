#include "proxy/field.h"

#include <string.h>

#include "base/mem.h"

/* The first key of @field within @object, which may be NULL. The caller frees it. */
static char *first_key(struct json_object *object, const char *field)
{
	for (size_t len = strcspn(field, ".");; len += 1 + strcspn(field + len + 1, ".")) {
		auto_free char *key = xstrndup(field, len);

		if (json_object_object_get_ex(object, key, NULL))
			return take_ptr(&key);
		if (!field[len])
			return xstrndup(field, strcspn(field, "."));
	}
}

struct json_object *field_get(struct json_object *document, const char *field)
{
	for (;;) {
		auto_free char *key = first_key(document, field);

		if (!json_object_object_get_ex(document, key, &document))
			return NULL;
		field += strlen(key);
		if (!*field++)
			return document;
	}
}

void field_set(struct json_object *document, struct json_object *model, const char *field,
	       struct json_object *value)
{
	for (;;) {
		auto_free char *key = first_key(model, field);

		field += strlen(key);
		if (!*field++) {
			json_object_object_add(document, key, value);
			return;
		}
		model = json_get(model, key, json_type_object);
		if (!json_get(document, key, json_type_object))
			json_object_object_add(document, key, json_object_new_object());
		document = json_get(document, key, json_type_object);
	}
}
