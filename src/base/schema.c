#include "base/schema.h"

#include "base/text.h"

static int check_line(const char *text, struct err *err)
{
	if (!text || !text[0] || text_has_control(text))
		return err_set(err, "must be a string that is not empty, on one line");
	return 0;
}

static int check_text(const struct schema_row *row, const char *text, struct err *err)
{
	if (check_line(text, err) < 0)
		return -1;
	if (row->alphabet && text[strspn(text, row->alphabet)])
		return err_set(err, "\"%s\" has a character that is not allowed here", text);
	return row->check ? row->check(text, err) : 0;
}

static int check_map(const struct schema_row *row, struct json_object *object, struct err *err)
{
	if (!json_object_is_type(object, json_type_object))
		return err_set(err, "must be an object");
	json_object_object_foreach(object, name, value) {
		if (check_text(row, name, err) < 0)
			return -1;
		if (check_line(json_as_str(value), err) < 0)
			return err_prefix(err, "%s", name);
	}
	return 0;
}

/* NOLINTBEGIN(misc-no-recursion): only as deep as the tables */
static int check_one(const struct schema_row *row, struct json_object *value, struct err *err)
{
	switch (row->type) {
	case SCHEMA_TEXT:
		return check_text(row, json_as_str(value), err);
	case SCHEMA_NUMBER:
		if (!json_object_is_type(value, json_type_int))
			return err_set(err, "must be a number");
		break;
	case SCHEMA_FLAG:
		if (!json_object_is_type(value, json_type_boolean))
			return err_set(err, "must be true or false");
		break;
	case SCHEMA_SECTION:
		return schema_check(row->rows, value, err);
	case SCHEMA_MAP:
		return check_map(row, value, err);
	case SCHEMA_ANY:
		break;
	}
	return 0;
}

static int check_member(const struct schema_row *row, struct json_object *value, struct err *err)
{
	bool array = json_object_is_type(value, json_type_array);
	size_t count = array ? json_object_array_length(value) : 0;

	if (row->count == SCHEMA_LIST && (!array || count > SCHEMA_ENTRIES_MAX))
		return err_set(err, "must be a list of at most %d entries", SCHEMA_ENTRIES_MAX);
	if (row->count == SCHEMA_ONE || !array)
		return check_one(row, value, err);
	if (row->count == SCHEMA_ONE_OR_MORE && !count)
		return err_set(err, "must not be empty");
	for (size_t i = 0; i < count; i++)
		if (check_one(row, json_object_array_get_idx(value, i), err) < 0)
			return err_prefix(err, "entry %zu", i + 1);
	return 0;
}

static int unknown_key(const struct schema_row *rows, const char *name, struct err *err)
{
	auto_buf struct buf known = { 0 };

	for (const struct schema_row *row = rows; row->name; row++)
		buf_addf(&known, "%s%s", row == rows ? "" : ", ", row->name);
	err_set(err, "unknown key \"%s\"", name);
	return err_remedy(err, "use one of: %s", buf_str(&known));
}

int schema_check(const struct schema_row *rows, struct json_object *object, struct err *err)
{
	if (!json_object_is_type(object, json_type_object))
		return err_set(err, "must be an object");
	json_object_object_foreach(object, name, value) {
		const struct schema_row *row = rows;

		while (row->name && !streq(row->name, name))
			row++;
		if (!row->name)
			return unknown_key(rows, name, err);
		if (check_member(row, value, err) < 0)
			return err_prefix(err, "%s", name);
	}
	for (const struct schema_row *row = rows; row->name; row++)
		if (row->required && !json_object_object_get_ex(object, row->name, NULL))
			return err_set(err, "the key \"%s\" is missing", row->name);
	return 0;
}
/* NOLINTEND(misc-no-recursion) */
