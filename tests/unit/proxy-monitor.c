/* What the monitor gives a network side that keeps to the protocol, and one that does not. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "policy/audit.h"
#include "tests/unit/proxy-monitor-fixture.h"

static struct frame answer;

static int start(void **state)
{
	(void)state;
	channel_open();
	return 0;
}
static int finish(void **state)
{
	(void)state;
	channel_close();
	frame_free(&answer);
	return 0;
}

static bool count_refusal(struct json_object *record, void *count)
{
	*(int *)count += streq(json_get_str(record, "verdict") ?: "", "refused");
	return true;
}

static int refusals(void)
{
	struct err err;
	int count = 0;

	assert_int_equal(audit_read(&lab.policy, 0, count_refusal, &count, &err), 0);
	return count;
}

static void assert_forbidden(int type, struct buf body, int fd)
{
	int before = refusals();

	assert_int_equal(request(type, body, fd, &answer), HUNG_UP);
	assert_int_equal(refusals(), before + 1);
	channel_close();
	channel_open();
}

static void a_secret_needs_the_connection_that_was_made_to_its_host(void **state)
{
	auto_connection struct connection theirs = connect_to(THEIR_HOST);
	auto_connection struct connection other = connect_to(OTHER_HOST);

	(void)state;
	assert_int_equal(request(REQUEST_SECRET, using(&theirs, LOGIN_CREDENTIAL, "GET", "/v1"),
				 theirs.fd, &answer),
			 ANSWER_DONE);
	assert_true(holds(&answer.body, "FAKE-ACCESS"));
	assert_forbidden(REQUEST_SECRET, using(&theirs, LOGIN_CREDENTIAL, "GET", "/v1"), -1);
	assert_forbidden(REQUEST_SECRET, using(&theirs, LOGIN_CREDENTIAL, "GET", "/v1"), other.fd);
	assert_forbidden(REQUEST_SECRET, using(&other, LOGIN_CREDENTIAL, "GET", "/v1"), other.fd);
	assert_int_equal(request(REQUEST_CERTIFICATE, showing(&theirs), theirs.fd, &answer),
			 ANSWER_DONE);
	assert_forbidden(REQUEST_CERTIFICATE, showing(&other), other.fd);
	assert_int_equal(connect(theirs.fd, &(struct sockaddr){ .sa_family = AF_UNSPEC },
				 sizeof(struct sockaddr)),
			 0);
	assert_int_equal(request(REQUEST_SECRET, using(&theirs, LOGIN_CREDENTIAL, "GET", "/v1"),
				 theirs.fd, &answer),
			 ANSWER_FAULT);
}

static void a_secret_is_given_only_within_its_scope(void **state)
{
	auto_connection struct connection theirs = connect_to(THEIR_HOST);

	(void)state;
	assert_forbidden(REQUEST_SECRET, using(&theirs, LOGIN_CREDENTIAL, "GET", "/v2"), theirs.fd);
	assert_forbidden(REQUEST_SECRET, using(&theirs, LOGIN_CREDENTIAL, "TRACE", "/v1"),
			 theirs.fd);
	assert_forbidden(REQUEST_SECRET, using(&theirs, 2, "GET", "/v1"), theirs.fd);
	assert_forbidden(REQUEST_SECRET, using(&theirs, -1, "GET", "/v1"), theirs.fd);
	assert_forbidden(REQUEST_SECRET, using(&theirs, AWS_CREDENTIAL, "GET", "/"), theirs.fd);
	assert_forbidden(REQUEST_SIGNING_KEY,
			 with_words(using(&theirs, AWS_CREDENTIAL, "GET", "/"), "r", "iam"),
			 theirs.fd);
	assert_int_equal(request(REQUEST_SIGNING_KEY,
				 with_words(using(&theirs, AWS_CREDENTIAL, "GET", "/"), "r", "s"),
				 theirs.fd, &answer),
			 ANSWER_DONE);
	assert_false(holds(&answer.body, "FAKE-AWS"));
}

static void only_policy_opens_a_connection(void **state)
{
	struct err err;

	(void)state;
	assert_int_equal(request(REQUEST_CONNECT,
				 with_words(route_to("denied.example.org", 443), "", ""), -1,
				 &answer),
			 ANSWER_FAULT);
	assert_int_equal(answer_check(&answer, &err), -1);
	assert_int_equal(err.status, 403);
	assert_int_equal(answer.fd_count, 0);
	assert_forbidden(REQUEST_CONNECT, with_words(route_to(LOOPBACK, 0), "", ""), -1);
	assert_forbidden(REQUEST_CONNECT,
			 with_words(route_to(LOOPBACK, lab.ports[OTHER_HOST] + 65536), "", ""), -1);
	assert_forbidden(REQUEST_CONNECT, route_to(LOOPBACK, lab.ports[OTHER_HOST]), -1);
	assert_forbidden(0, (struct buf){ 0 }, -1);
	assert_forbidden(REQUEST_REFRESH_END + 1, (struct buf){ 0 }, -1);
}

static struct buf new_login(const char *access)
{
	struct buf body = { 0 };

	wire_put_int(&body, 0);
	wire_put_str(&body, access);
	return with_words(body, "", "");
}

static void begin_refresh(const struct connection *theirs)
{
	assert_int_equal(request(REQUEST_REFRESH_BEGIN,
				 using(theirs, LOGIN_CREDENTIAL, "POST", "/token"), theirs->fd,
				 &answer),
			 ANSWER_DONE);
	assert_true(holds(&answer.body, "FAKE-REFRESH"));
}

static bool login_holds(const char *text)
{
	auto_free char *path = path_join(lab.top, "home/login");
	auto_buf struct buf file = { 0 };

	assert_int_equal(file_read(AT_FDCWD, path, &file, 4096), 0);
	return holds(&file, text);
}

static void a_login_is_written_only_to_end_a_refresh(void **state)
{
	auto_connection struct connection theirs = connect_to(THEIR_HOST);

	(void)state;
	assert_forbidden(REQUEST_REFRESH_END, new_login("NEW"), -1);
	assert_forbidden(REQUEST_REFRESH_BEGIN, using(&theirs, LOGIN_CREDENTIAL, "POST", "/v1"),
			 theirs.fd);
	begin_refresh(&theirs);
	assert_forbidden(REQUEST_REFRESH_BEGIN, using(&theirs, LOGIN_CREDENTIAL, "POST", "/token"),
			 theirs.fd);
	begin_refresh(&theirs);
	assert_int_equal(request(REQUEST_REFRESH_END, new_login("NEW\nLINE"), -1, &answer),
			 ANSWER_FAULT);
	assert_false(login_holds("NEW"));
	begin_refresh(&theirs);
	assert_int_equal(request(REQUEST_REFRESH_END, new_login("NEW"), -1, &answer), ANSWER_DONE);
	assert_true(login_holds("NEW"));
}

static void an_upstream_proxy_is_told_the_host_by_the_monitor(void **state)
{
	const struct upstream upstream = { 0 };
	auto_buf struct buf sent = { 0 };
	struct err err;
	int ends[2];

	(void)state;
	assert_int_equal(pipe(ends), 0);
	assert_int_equal(upstream_begin_request(&upstream, ends[1], "a", "GET", "@b/", &err), -1);
	assert_int_equal(upstream_begin_request(&upstream, ends[1], "a", "GET", "/\r\nA:", &err),
			 -1);
	assert_int_equal(
		upstream_begin_request(&upstream, ends[1], "a", "GET http://b/", "/", &err), -1);
	assert_int_equal(upstream_begin_request(&upstream, ends[1], "a", "CONNECT", "/", &err), -1);
	assert_int_equal(upstream_begin_request(&upstream, ends[1], "a", "GET", "/p", &err), 0);
	close(ends[1]);
	assert_int_equal(buf_read_all(&sent, ends[0], 4096), 0);
	close(ends[0]);
	assert_string_equal(buf_str(&sent),
			    "GET http://a/p HTTP/1.1\r\nConnection: close\r\nHost: a\r\n");
}

#define ON_A_CHANNEL(test) cmocka_unit_test_setup_teardown(test, start, finish)

int main(void)
{
	const struct CMUnitTest tests[] = {
		ON_A_CHANNEL(a_secret_needs_the_connection_that_was_made_to_its_host),
		ON_A_CHANNEL(a_secret_is_given_only_within_its_scope),
		ON_A_CHANNEL(only_policy_opens_a_connection),
		ON_A_CHANNEL(a_login_is_written_only_to_end_a_refresh),
		cmocka_unit_test(an_upstream_proxy_is_told_the_host_by_the_monitor),
	};

	lab_open();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
