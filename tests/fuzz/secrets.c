/* All that reads text with a secret in it, or a placeholder: the same input goes to each. */
#include "proxy/field.h"
#include "proxy/monitor/aws.h"
#include "proxy/network/oauth.h"
#include "proxy/placeholder.h"
#include "tests/unit/proxy-fixture.h"

/* Scrubbing in pieces must give what scrubbing the whole does. */
static void scrub(const uint8_t *data, size_t size, size_t step)
{
	auto_scrubber struct scrubber scrubber = { 0 };
	auto_buf struct buf whole = { 0 };
	auto_buf struct buf pieces = { 0 };

	scrub_add(&scrubber, "abab");
	buf_add(&whole, data, size);
	scrub_text(&scrubber, &whole);
	for (size_t at = 0; at < size; at += step) {
		auto_buf struct buf piece = { 0 };

		buf_add(&piece, data + at, size - at < step ? size - at : step);
		scrub_piece(&scrubber, &piece, at + step >= size);
		buf_add(&pieces, piece.data, piece.len);
	}
	if (pieces.len != size || memcmp(buf_str(&pieces), whole.data, size) != 0)
		abort();
}

static void swap(const char *text)
{
	const struct credential credential = { .env = "A" };
	auto_free char *access = placeholder_for(&credential, TOKEN_ACCESS, text);
	auto_free char *refresh = placeholder_for(&credential, TOKEN_REFRESH, text);
	auto_http struct http_message request = { 0 };

	if (!placeholder_is_in(&credential, TOKEN_ACCESS, access))
		abort();
	free(placeholder_swap(&credential, TOKEN_ACCESS, text, "secret"));
	buf_addf(&request.body, "%s%s%s", text, refresh, text[0] == '{' ? "\"}" : "");
	oauth_is_refresh(&credential, &request);
	oauth_objection(&request);
}

static void read_as_files(const char *text)
{
	struct err err;
	auto_json struct json_object *entry = json_parse(text, strlen(text), &err);
	auto_strv struct strv words = { 0 };

	aws_parse_section(text, "a", &words);
	aws_split_command(text, &words);
	if (!entry)
		return;
	credential_check(entry, &err);
	field_set(entry, entry, "a.b.c", json_object_new_int(1));
	if (!field_get(entry, "a.b.c"))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_free char *text = xstrndup((const char *)data, size);

	scrub(data, size, size % 7 + 1);
	swap(text);
	read_as_files(text);
	return 0;
}
