#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/text.h"
#include "fence/dns.h"

#define HEADER "ID\1\0\0\1\0\0\0\0\0\0"
#define TYPE_A "\0\0\1\0\1"
#define TYPE_AAAA "\0\0\34\0\1"
#define ASK(reply, query) \
	dns_answer(reply, (const unsigned char *)(query), sizeof(query) - 1, resolve, NULL)
#define assert_reply(reply, expected)                                              \
	do {                                                                       \
		assert_int_equal((reply).len, sizeof(expected) - 1);               \
		assert_memory_equal((reply).data, expected, sizeof(expected) - 1); \
	} while (0)

static int lookups;

static void resolve(const void *context, const char *name, struct places *found)
{
	struct address address = { AF_INET, { 192, 0, 2, 7 } };

	(void)context;
	lookups++;
	for (int i = 0; i < 2 && streq(name, "node1.lab"); i++)
		places_add(found, name, &address, 0);
	for (int i = 0; i < 100 && streq(name, "many"); i++, address.bytes[3]++)
		places_add(found, name, &address, 0);
}

static void a_known_name_gets_each_address_once(void **state)
{
	auto_buf struct buf reply = { 0 };

	(void)state;
	assert_true(ASK(&reply, HEADER "\5Node1\3lab" TYPE_A));
	assert_reply(reply, "ID\205\200\0\1\0\1\0\0\0\0\5Node1\3lab" TYPE_A
			    "\300\14\0\1\0\1\0\0\0\5\0\4\300\0\2\7");
}

static void a_missing_family_is_not_a_missing_name(void **state)
{
	auto_buf struct buf reply = { 0 };

	(void)state;
	assert_true(ASK(&reply, HEADER "\5node1\3lab" TYPE_AAAA));
	assert_reply(reply, "ID\205\200\0\1\0\0\0\0\0\0\5node1\3lab" TYPE_AAAA);
}

static void an_unknown_name_does_not_exist(void **state)
{
	auto_buf struct buf reply = { 0 };

	(void)state;
	assert_true(ASK(&reply, HEADER "\5other" TYPE_A));
	assert_reply(reply, "ID\205\203\0\1\0\0\0\0\0\0\5other" TYPE_A);
}

static void answers_are_bounded(void **state)
{
	auto_buf struct buf reply = { 0 };

	(void)state;
	assert_true(ASK(&reply, HEADER "\4many" TYPE_A));
	assert_int_equal(buf_str(&reply)[7], DNS_ANSWERS_MAX);
}

static void only_host_names_are_looked_up(void **state)
{
	auto_buf struct buf reply = { 0 };

	(void)state;
	lookups = 0;
	assert_true(ASK(&reply, HEADER "\7node1\0x" TYPE_A));
	assert_true(ASK(&reply, HEADER "\4../x" TYPE_A));
	assert_true(ASK(&reply, HEADER TYPE_A));
	assert_true(ASK(&reply, HEADER "\5node1\0\0\1\0\3"));
	assert_int_equal(lookups, 0);
}

static void malformed_queries_get_no_reply(void **state)
{
	static const unsigned char whole[] = HEADER "\5node1" TYPE_A;
	auto_buf struct buf reply = { 0 };

	(void)state;
	for (size_t len = 0; len < sizeof(whole) - 1; len++)
		assert_false(dns_answer(&reply, whole, len, resolve, NULL));
	assert_false(ASK(&reply, HEADER "\300\14" TYPE_A));
	assert_false(ASK(&reply, "ID\201\0\0\1\0\0\0\0\0\0\5node1" TYPE_A));
	assert_false(ASK(&reply, "ID\1\0\0\2\0\0\0\0\0\0\5node1" TYPE_A));
	assert_int_equal(reply.len, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_known_name_gets_each_address_once),
		cmocka_unit_test(a_missing_family_is_not_a_missing_name),
		cmocka_unit_test(an_unknown_name_does_not_exist),
		cmocka_unit_test(answers_are_bounded),
		cmocka_unit_test(only_host_names_are_looked_up),
		cmocka_unit_test(malformed_queries_get_no_reply),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
