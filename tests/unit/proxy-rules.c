/* Hosts, address classes, network rules and credential entries. Nothing here is dialled. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/mem.h"
#include "base/text.h"
#include "policy/credential.h"

/* Valid until the next call. */
static const struct strv *words(const char *text)
{
	static struct strv list;

	strv_free(&list);
	strv_split(&list, text, " ");
	return &list;
}

static struct host host_of(const char *text)
{
	struct host host;
	struct err err;

	if (host_parse(&host, text, strlen(text), &err) < 0)
		fail_msg("%s", err.cause);
	return host;
}

static void hosts_have_one_spelling(void **state)
{
	char long_label[80] = { 0 };
	struct host host;
	struct err err;

	(void)state;
	assert_string_equal(host_of("A-b.Example.ORG.").name, "a-b.example.org");
	assert_string_equal(host_of("::FFFF:7f00:1").name, "127.0.0.1");
	assert_string_equal(host_of("2001:DB8:0::1").name, "2001:db8::1");
	strv_each(
		bad,
		words("127.1 2130706433 0x7f.1 0x7f000001 0177.0.0.1 127.0.0.1. a..b .a -a.b a-.b "
		      ". a/b a@b a%00.b a\\b a\tb \xc3\xa9.org fe80::1%eth0 [::1] a:80 *.a"))
		if (host_parse(&host, *bad, strlen(*bad), &err) == 0)
			fail_msg("%s is accepted", *bad);
	assert_int_equal(host_parse(&host, "a.org\0.b.org", 12, &err), -1);
	memset(long_label, 'a', 64);
	assert_int_equal(host_parse(&host, long_label, 63, &err), 0);
	assert_int_equal(host_parse(&host, long_label, 64, &err), -1);
}

static void addresses_have_their_class(void **state)
{
	static const char *const members[] = {
		[ADDRESS_PUBLIC] = "9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.128.0.0 "
				   "2606:2800::1 64:ff9b::b00:1",
		[ADDRESS_LOOPBACK] = "127.0.0.1 127.255.0.9 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1",
		[ADDRESS_PRIVATE] = "10.0.0.0 172.16.0.0 172.31.255.255 192.168.0.1 100.64.0.0 "
				    "198.19.0.1 240.0.0.1 fc00::1 fdff::1 fec0::1 2002:a00:1::",
		[ADDRESS_LINK_LOCAL] = "169.254.0.1 fe80::1 febf::1 ::ffff:169.254.0.1",
		[ADDRESS_UNUSABLE] = "0.0.0.0 0.1.2.3 224.0.0.1 255.255.255.255 :: ff02::1 "
				     "::127.0.0.1 2001::1",
	};

	(void)state;
	for (enum address_class kind = 0; kind < ARRAY_LEN(members); kind++) {
		strv_each(text, words(members[kind])) {
			struct host host = host_of(*text);

			if (!host.is_address || address_classify(&host.address) != kind)
				fail_msg("%s is not %s", *text, address_class_name(kind));
		}
	}
}

static void malformed_rules_are_refused(void **state)
{
	struct err err;

	(void)state;
	strv_each(bad, words("a.*.org *a.org *. *.10.0.0.1 https://a.org a.org/path 10.0.0.1/8 "
			     "10.0.0.0/33 a.org:0 a.org:65536 a.org: a.org:9-8 [::1 [a.org]:1 :80"))
		if (hostrule_check(*bad, &err) == 0)
			fail_msg("%s is accepted", *bad);
	strv_each(wide, words("a.org *.a.org:1 10.0.0.0/8:1 a.org:1-2 a.org:25 a.org:6817"))
		assert_int_equal(hostrule_check_direct(*wide, &err), -1);
	assert_int_equal(hostrule_check_direct("[2001:db8::1]:27000", &err), 0);
}

static void ceilings_cover_only_narrower_rules(void **state)
{
	(void)state;
	assert_true(hostrule_covers("*.a.org", "*.b.a.org:443"));
	assert_true(hostrule_covers("*", "a.org"));
	assert_true(hostrule_covers("10.0.0.0/8:1-9", "10.1.0.0/16:5"));
	assert_false(hostrule_covers("*.a.org", "a.org"));
	assert_false(hostrule_covers("a.org", "*.a.org"));
	assert_false(hostrule_covers("a.org:443", "a.org"));
	assert_false(hostrule_covers("*", "10.0.0.1"));
	assert_false(hostrule_covers("10.0.0.0/16", "10.0.0.0/8"));
}

static const struct example {
	const char *allow, *target, *resolved;
	enum verdict_kind verdict;
	const char *deny, *ceiling;
	bool own;
} examples[] = {
	{ NULL, "a.org:443", .verdict = VERDICT_UNLISTED },
	{ "a.org", "A.org.:22", "11.0.0.1", .verdict = VERDICT_ALLOWED },
	{ "a.org", "b.a.org:443", .verdict = VERDICT_UNLISTED },
	{ "a.org:443", "a.org:80", .verdict = VERDICT_UNLISTED },
	{ "*.a.org", "c.b.a.org:443", .verdict = VERDICT_ALLOWED },
	{ "*.a.org", "a.org:443", .verdict = VERDICT_UNLISTED },
	{ "*.a.org", "ba.org:443", .verdict = VERDICT_UNLISTED },
	{ "11.0.0.0/23", "11.0.1.255:1", .verdict = VERDICT_ALLOWED },
	{ "11.0.0.0/23", "11.0.2.0:1", .verdict = VERDICT_UNLISTED },
	{ "11.0.0.0/8", "a.org:1", .verdict = VERDICT_UNLISTED },
	{ "[2606:2800::/32]:443", "[2606:2800::1]:443", .verdict = VERDICT_ALLOWED },
	{ "a.org", "a.org:443", NULL, VERDICT_DENIED, .deny = "*.org" },
	{ "a.org", "a.org:443", "11.0.0.1", VERDICT_DENIED, .deny = "11.0.0.0/8" },
	{ "*", "[64:ff9b::b00:1]:443", NULL, VERDICT_DENIED, .deny = "11.0.0.1" },
	{ "*", "a.org:443", NULL, VERDICT_DENIED, .deny = "not a rule" },
	{ "*", "a.org:443", "127.0.0.1", .verdict = VERDICT_NEEDS_NAMING },
	{ "*", "169.254.0.1:80", .verdict = VERDICT_NEEDS_NAMING },
	{ "*", "[::ffff:10.0.0.1]:80", .verdict = VERDICT_NEEDS_NAMING },
	{ "*", "a.org:443", "11.0.0.1", VERDICT_NEEDS_NAMING, .own = true },
	{ "*.a.org", "b.a.org:443", "10.0.0.1", .verdict = VERDICT_NEEDS_NAMING },
	{ "0.0.0.0/0", "127.0.0.1:80", .verdict = VERDICT_NEEDS_NAMING },
	{ "a.org", "a.org:443", "10.0.0.1", .verdict = VERDICT_ALLOWED },
	{ "169.254.0.0/16", "169.254.0.1:80", .verdict = VERDICT_ALLOWED },
	{ "a.org", "a.org:443", "0.0.0.0", .verdict = VERDICT_UNUSABLE },
	{ "a.org:587", "a.org:587", .verdict = VERDICT_MAIL_PORT },
	{ "a.org", "a.org:6819", .verdict = VERDICT_SLURM_PORT },
	{ "*", "b.org:443", NULL, VERDICT_CEILING, .ceiling = "a.org" },
	{ "a.org", "a.org:443", "10.0.0.1", VERDICT_CEILING, .ceiling = "*" },
};

static void rules_add_up_to_a_verdict(void **state)
{
	(void)state;
	for (const struct example *one = examples; one < examples + ARRAY_LEN(examples); one++) {
		struct rule allow = { .value = (char *)one->allow };
		struct rule deny = { .value = (char *)one->deny };
		struct rule ceiling = { .value = (char *)one->ceiling };
		const struct policy policy = {
			.net = { .allow = { &allow, one->allow != NULL },
				 .deny = { &deny, one->deny != NULL },
				 .allow_ceiling = { &ceiling, one->ceiling != NULL },
				 .has_allow_ceiling = one->ceiling != NULL },
		};
		struct host host, resolved = host_of(one->resolved ?: "unresolved");
		struct destination to = { .host = &host, .own_address = one->own };
		struct err err;

		to.resolved = one->resolved ? &resolved.address : NULL;
		assert_int_equal(host_parse_port(&host, &to.port, one->target, &err), 0);
		if (hostrule_decide(&policy, &to).kind != one->verdict)
			fail_msg("example %td, %s", one - examples, one->target);
	}
}

/* Takes the members of an entry, with ' for ". */
static struct json_object *entry_of(const char *members)
{
	auto_free char *text = xasprintf("{%s}", members);
	struct err err;

	for (char *at = text; (at = strchr(at, '\''));)
		*at = '"';
	return json_parse(text, strlen(text), &err);
}

static void bad_credentials_are_refused_by_key(void **state)
{
	static const char *const faults[][2] = {
		{ "'env':'A'", "the key \"host\" is missing" },
		{ "'host':'a.org'", "the credential has no source" },
		{ "'host':'*','env':'A'", "host: '*' is too wide" },
		{ "'host':'a.org','env':'A','value':'x'", "unknown key \"value\"" },
		{ "'host':'a.org','env':'A','port':0", "port: must be" },
		{ "'host':'a.org','env':'A','path':'v1'", "path: must start" },
		{ "'host':'a.org','env':'A','header':'Host'", "header: Host cannot" },
		{ "'host':'a.org','env':'A','header':'a:b'", "header: \"a:b\" has" },
		{ "'host':'a.org','env':'A','scheme':'Basic'", "the scheme Basic" },
		{ "'host':'a.org','env':'A','jobs':true", "jobs: a variable's" },
		{ "'host':'a.org','env':'A','file':'key'", "file: must start" },
		{ "'host':'a.org','env':'A','command':['gh']", "command: the program" },
		{ "'host':'a.org','file':'/k'", "nothing in the jail" },
		{ "'host':'a.org','file':'/k','field':'a','login':{'path':'~/../x'}",
		  "login: path" },
		{ "'host':'a.org','file':'/k','field':'a.b','login':{'path':'~/x','keep':'a'}",
		  "login: keep: 'a' would copy a secret" },
		{ "'host':'a.org','jobs':true,'aws':{'services':'s','regions':'r'}",
		  "jobs: AWS's" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(faults); i++) {
		auto_json struct json_object *entry = entry_of(faults[i][0]);
		struct err err = { 0 };

		if (credential_check(entry, &err) == 0 || !starts_with(err.cause, faults[i][1]))
			fail_msg("%s gives '%s'", faults[i][0], err.cause);
	}
}

static void a_path_prefix_cannot_be_left(void **state)
{
	const struct credential_target target = { .path = "/v1" };

	(void)state;
	strv_each(within, words("/v1 /v1/ /v1/a.b /v1?a=../b"))
		assert_true(credential_target_has_path(&target, *within));
	strv_each(beyond,
		  words("/ /v10 //v1 /V1 /v1/../a /v1/%2E%2e/a /v1/.%2e/a /v1/..;/a /v1/%252e."))
		assert_false(credential_target_has_path(&target, *beyond));
	strv_each(nested, words("/v1/%%32%65%%32%65/a /v1/%25%32%65%25%32%65/a /v1/.%%32e/a "
				"/v1/%e0%80%ae%e0%80%ae/a /v1/%u002e%u002e/a /v1/.%00./a "
				"/v1/%2525252525252e%2525252525252e/a"))
		assert_false(credential_target_has_path(&target, *nested));
	assert_true(credential_target_has_path(&target, "/v1/a%2Fb%20%2520%e0%a4%85%"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(hosts_have_one_spelling),
		cmocka_unit_test(addresses_have_their_class),
		cmocka_unit_test(malformed_rules_are_refused),
		cmocka_unit_test(ceilings_cover_only_narrower_rules),
		cmocka_unit_test(rules_add_up_to_a_verdict),
		cmocka_unit_test(bad_credentials_are_refused_by_key),
		cmocka_unit_test(a_path_prefix_cannot_be_left),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
