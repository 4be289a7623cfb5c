/*
 * Placeholders, scrubbing, and AWS's files and signatures. proxy-credentials.bats checks the
 * signatures themselves against botocore.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "proxy/field.h"
#include "proxy/monitor/aws.h"
#include "proxy/monitor/source.h"
#include "proxy/network/oauth.h"
#include "proxy/network/sigv4.h"
#include "proxy/placeholder.h"
#include "tests/unit/proxy-fixture.h"

static const struct credential lab = { .env = "LAB", .prefix = "sk-" };

static void a_secret_is_scrubbed_wherever_the_stream_is_cut(void **state)
{
	static const char text[] = "ababac abac\nabacabac aba";

	(void)state;
	for (size_t step = 1; step < sizeof(text); step++) {
		auto_scrubber struct scrubber scrubber = { 0 };
		auto_buf struct buf out = { 0 };

		scrub_add(&scrubber, "abac");
		for (size_t at = 0; at < strlen(text); at += step) {
			auto_buf struct buf piece = { 0 };

			buf_add(&piece, text + at, strnlen(text + at, step));
			scrub_piece(&scrubber, &piece, at + step >= strlen(text));
			buf_add(&out, piece.data, piece.len);
		}
		assert_string_equal(out.data, "ab**** ****\n******** aba");
	}
}

static size_t held_back(const char *text)
{
	auto_scrubber struct scrubber scrubber = { 0 };
	auto_buf struct buf piece = { 0 };

	scrub_add(&scrubber, "sk-secret");
	buf_add_str(&piece, text);
	scrub_piece(&scrubber, &piece, false);
	return strlen(text) - piece.len;
}

static void what_is_held_back_confirms_no_guess(void **state)
{
	(void)state;
	assert_int_equal(held_back("a sk-sec"), held_back("a sk-xyz"));
	assert_int_equal(held_back("data: sk-sec\n"), 0);
}

static void the_present_secret_is_never_forgotten(void **state)
{
	struct offered entry = { 0 };

	(void)state;
	for (int i = 0; i < 100; i++) {
		auto_free char *spelling = xasprintf("as Basic, for user %d", i);

		offered_remember(&entry, "secret");
		offered_remember(&entry, spelling);
		assert_true(strv_has(&entry.sent, "secret"));
	}
	assert_true(entry.sent.n < 100);
	strv_free(&entry.sent);
}

static void a_placeholder_stands_for_one_token(void **state)
{
	const struct credential other = { .env = "OTHER" };
	auto_free char *plain = placeholder_for(&lab, TOKEN_ACCESS, "secret");
	auto_free char *jwt = placeholder_for(&lab, TOKEN_ACCESS, "eyJa.eyJb.signature");
	auto_free char *header = xasprintf("Bearer %s, more", jwt);
	auto_free char *swapped = placeholder_swap(&lab, TOKEN_ACCESS, header, "real");

	(void)state;
	assert_true(starts_with(plain, "sk-sjail-placeholder-"));
	assert_true(starts_with(jwt, "eyJa.eyJb.sjail-placeholder-"));
	assert_string_equal(swapped, "Bearer real, more");
	assert_true(placeholder_is_in(&lab, TOKEN_ACCESS, plain));
	assert_false(placeholder_is_in(&lab, TOKEN_REFRESH, plain));
	assert_false(placeholder_is_in(&other, TOKEN_ACCESS, plain));
}

static bool is_refresh(const char *before, const char *after)
{
	auto_free char *placeholder = placeholder_for(&lab, TOKEN_REFRESH, NULL);
	auto_http struct http_message request = { 0 };

	buf_addf(&request.body, "%s%s%s", before, placeholder, after);
	return oauth_is_refresh(&lab, &request);
}

static void a_refresh_token_goes_only_in_its_own_field(void **state)
{
	(void)state;
	assert_true(is_refresh("refresh_token=", "&grant_type=refresh_token"));
	assert_true(is_refresh("{\"grant_type\":\"refresh_token\",\"refresh_token\":\"", "\"}"));
	assert_false(is_refresh("grant_type=refresh_token&refresh_token=x&scope=", ""));
	assert_false(is_refresh("grant_type=password&refresh_token=", ""));
	assert_false(is_refresh("{\"a\":\"&grant_type=refresh_token&refresh_token=", "\"}"));
}

static void a_secret_is_one_line(void **state)
{
	struct err err;
	auto_free char *secret = source_check_secret(" key\r\n", &err);

	(void)state;
	assert_string_equal(secret, "key");
	assert_null(source_check_secret("key\r\nHost: a", &err));
	assert_null(strstr(err.cause, "key"));
	assert_null(source_check_secret("\n", &err));
	assert_int_equal(err.errnum, ENOENT);
}

static void a_field_may_have_dots_in_its_keys(void **state)
{
	auto_json struct json_object *real = json_tokener_parse("{\"a.org\":{\"key\":\"x\"}}");
	auto_json struct json_object *copy = json_object_new_object();

	(void)state;
	assert_null(field_get(real, "a.org.key.more"));
	field_set(copy, real, "a.org.key", json_object_get(field_get(real, "a.org.key")));
	assert_string_equal(json_text(copy), json_text(real));
}

static void aws_files_are_read_as_aws_reads_them(void **state)
{
	auto_strv struct strv settings = { 0 };
	auto_strv struct strv words = { 0 };
	auto_free char *joined = NULL;

	(void)state;
	aws_parse_section("a=0\n[ lab ]\r\n# b=1\nc = x=y \r\n[lab2]\nd=2", "lab", &settings);
	assert_int_equal(settings.n, 1);
	assert_string_equal(settings.v[0], "c=x=y");
	assert_true(aws_split_command(" \"/a b/c\" d\\ e '' '\\'$x", &words));
	joined = strv_join(&words, "|");
	assert_string_equal(joined, "/a b/c|d e||\\$x");
	assert_false(aws_split_command("a 'b", &words));
}

/* Signs at the epoch. Returns the HTTP status of a refusal, or 0. */
static int sign(struct http_message *request, const char *path, const char *headers)
{
	const struct sigv4_key key = { .id = "ID" };
	auto_free char *text =
		xasprintf("GET %s HTTP/1.1\r\nHost: a\r\n%sAuthorization: AWS4-HMAC-SHA256 "
			  "Credential=" PLACEHOLDER_AWS_KEY_ID "/1/r/s/aws4_request\r\n\r\n",
			  path, headers);
	auto_sigv4_scope struct sigv4_scope scope = { 0 };
	struct err err = { 0 };

	http_start_request(request);
	assert_true(feed_http(request, text, strlen(text), SIZE_MAX, &err) > 0);
	assert_true(sigv4_parse(http_get(request, "Authorization"), &scope));
	return sigv4_sign(request, &scope, &key, &err) < 0 ? err.status : 0;
}

static void the_client_chooses_neither_the_date_nor_what_goes_unsigned(void **state)
{
	auto_http struct http_message request = { 0 };

	(void)state;
	assert_int_equal(sign(&request, "/a/../b", ""), 400);
	assert_int_equal(sign(&request, "/", "X-Amz-Content-Sha256: STREAMING-AWS4-X\r\n"), 501);
	assert_int_equal(sign(&request, "/",
			      "X-Amz-Date: 2099\r\nX-Amz-A: 1\r\nX-Amz-Security-Token: t\r\n"),
			 0);
	assert_string_equal(http_get(&request, "X-Amz-Date"), "19700101T000000Z");
	assert_null(http_get(&request, "X-Amz-Security-Token"));
	assert_true(starts_with(http_get(&request, "Authorization"),
				"AWS4-HMAC-SHA256 Credential=ID/19700101/r/s/aws4_request, "
				"SignedHeaders=host;x-amz-a;x-amz-date, Signature="));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_secret_is_scrubbed_wherever_the_stream_is_cut),
		cmocka_unit_test(what_is_held_back_confirms_no_guess),
		cmocka_unit_test(the_present_secret_is_never_forgotten),
		cmocka_unit_test(a_placeholder_stands_for_one_token),
		cmocka_unit_test(a_refresh_token_goes_only_in_its_own_field),
		cmocka_unit_test(a_secret_is_one_line),
		cmocka_unit_test(a_field_may_have_dots_in_its_keys),
		cmocka_unit_test(aws_files_are_read_as_aws_reads_them),
		cmocka_unit_test(the_client_chooses_neither_the_date_nor_what_goes_unsigned),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
