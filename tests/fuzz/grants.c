/* Stored grants and requests. What a jail may ask is stored unchanged, and shown as plain text. */
#include <stdint.h>

#include "base/mem.h"
#include "base/text.h"
#include "policy/asked.h"
#include "policy/granted.h"

static void check_request(const char *kind, const char *text)
{
	struct err err;
	auto_json struct json_object *made =
		asked_new(&(struct policy){ 0 }, NULL, kind, text, text, &err);
	auto_json struct json_object *read = NULL;
	auto_buf struct buf shown = { 0 };

	if (!made)
		return;
	read = asked_parse(json_text(made), strlen(json_text(made)), &err);
	if (!read || !streq(json_get_str(read, "value"), text))
		abort();
	asked_describe(&shown, read);
	if (text_has_control(shown.data))
		abort();
}

static void check_limit(const char *text)
{
	auto_free char *spelled = NULL;
	struct limit first, second;
	struct err err;

	if (limit_parse(&first, text, &err) < 0)
		return;
	spelled = limit_text(&first);
	if (!starts_with(first.key->name, "slurm.limits.") ||
	    limit_parse(&second, spelled, &err) < 0 || second.key != first.key ||
	    second.number != first.number)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const kinds[] = { "host", "ro", "limit" };
	auto_free char *text = xstrndup((const char *)data, size);
	auto_granted struct granted list = { 0 };
	struct err err;

	(void)granted_parse(&list, text, strlen(text), &err);
	json_object_put(asked_parse(text, strlen(text), &err));
	check_limit(text);
	for (size_t i = 0; i < ARRAY_LEN(kinds); i++)
		check_request(kinds[i], text);
	return 0;
}
