#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <arpa/inet.h>
#include <cmocka.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/text.h"
#include "fence/pmix.h"
#include "fence/pmix_screen.h"

#define GREETING(security, kind, version, encoding, buffers) \
	security "\0\0\0\0\2id" kind "job\0\0\0\0\7" version "\0" encoding "\0" buffers "hash\0"
#define NEW GREETING("native", "\0", "4.2.2", "v41", "\1")
#define OLD GREETING("munge", "\0", "3.2.5", "v3", "\1")
#define GREET(stream, text) add(stream, UINT32_MAX, sizeof(text) - 1, text, sizeof(text) - 1)
#define ASK(stream, tag, text) \
	add(stream, htonl(tag), htonl(sizeof(text) - 1), text, sizeof(text) - 1)

static atomic_int agreed;

static void add(struct buf *stream, uint32_t tag, uint32_t stated, const char *body, size_t len)
{
	const uint32_t header[] = { 0, tag, stated, 0 };

	buf_add(stream, header, sizeof(header));
	buf_add(stream, body, len);
}

/* Screens one connection's @stream in pieces of @step bytes. */
static bool passes(struct buf *stream, size_t step)
{
	struct pmix_screen screen = { .server_encoding = &agreed };
	struct err err = { 0 };
	int result = 0;

	for (size_t at = 0; result == 0 && at < stream->len; at += step)
		result = pmix_screen(&screen, (unsigned char *)stream->data + at,
				     stream->len - at < step ? stream->len - at : step, &err);
	pmix_screen_free(&screen);
	return result == 0;
}

static bool passes_alone(struct buf *stream)
{
	bool passed;

	agreed = 0;
	passed = passes(stream, 4096);
	buf_free(stream);
	return passed;
}

static void only_forbidden_commands_change_however_the_stream_is_cut(void **state)
{
	(void)state;
	for (size_t step = 1; step < 200; step++) {
		auto_buf struct buf stream = { 0 };
		auto_buf struct buf expected = { 0 };

		agreed = 0;
		GREET(&stream, NEW);
		GREET(&expected, NEW);
		ASK(&stream, 100, "\2\3\2\22");
		ASK(&expected, 100, "\2\3\2\22");
		ASK(&stream, 101, "\2\22path");
		ASK(&expected, 101, "\2\377path");
		ASK(&stream, 102, "\2\23");
		ASK(&expected, 102, "\2\377");
		assert_true(passes(&stream, step));
		assert_memory_equal(stream.data, expected.data, expected.len);
	}
}

static void the_older_encoding_is_screened_too(void **state)
{
	auto_buf struct buf stream = { 0 };

	(void)state;
	agreed = 0;
	GREET(&stream, OLD);
	ASK(&stream, 100, "\0\0\0\1\22");
	assert_true(passes(&stream, 3));
	assert_int_equal((unsigned char)buf_str(&stream)[stream.len - 1], PMIX_NO_COMMAND);
}

static void connections_must_agree_on_the_encoding(void **state)
{
	auto_buf struct buf first = { 0 };
	auto_buf struct buf second = { 0 };

	(void)state;
	agreed = 0;
	GREET(&first, NEW);
	GREET(&second, OLD);
	assert_true(passes(&first, 4096));
	assert_false(passes(&second, 4096));
	assert_true(passes(&first, 4096));
}

static void unknown_greetings_end_the_connection(void **state)
{
	static const struct {
		const char *text;
		size_t len;
	} greetings[] = {
#define ROW(text) { text, sizeof(text) - 1 }
		ROW(GREETING("dummy_handshake", "\0", "4.2.2", "v41", "\1")),
		ROW(GREETING("native", "\3", "4.2.2", "v41", "\1")),
		ROW(GREETING("native", "\0", "2.0.3", "v21", "\1")),
		ROW(GREETING("native", "\0", "258.0.0", "v21", "\1")),
		ROW(GREETING("native", "\0", "4.2.2", "v12,v41", "\1")),
		ROW(GREETING("native", "\0", "4.2.2", "v41", "\2")),
		ROW("native\0\377\377\377\377"),
	};
	struct buf stream = { 0 };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(greetings); i++) {
		add(&stream, 0, (uint32_t)greetings[i].len, greetings[i].text, greetings[i].len);
		assert_false(passes_alone(&stream));
	}
	for (uint32_t len = 0; len < sizeof(NEW) - 1; len++) {
		add(&stream, 0, len, NEW, len);
		assert_false(passes_alone(&stream));
	}
	add(&stream, 0, PMIX_GREETING_MAX + 1, "", 0);
	assert_false(passes_alone(&stream));
}

static void so_does_what_is_not_a_plain_request(void **state)
{
	struct buf stream = { 0 };

	(void)state;
	GREET(&stream, NEW);
	ASK(&stream, 2, "\2\3");
	assert_false(passes_alone(&stream));
	GREET(&stream, NEW);
	ASK(&stream, 100, "\202\0\22");
	assert_false(passes_alone(&stream));
	GREET(&stream, NEW);
	ASK(&stream, 100, "\2");
	assert_false(passes_alone(&stream));
}

static void the_server_is_where_slurm_says(void **state)
{
	char *env[] = { "PMIX_SERVER_URI=job:0:/tmp/pmix-7",
			"PMIX_SERVER_URI2=://",
			"PMIX_SERVER_URI4=job.0;tcp4://127.0.0.1:4000",
			"PMIX_SERVER_URI3=job.0;tcp6://[::1]:6000",
			"OTHER=job.0;tcp4://127.0.0.1:5000",
			NULL };
	const struct address four = { AF_INET, { 127, 0, 0, 1 } }, six = { AF_INET6, { [15] = 1 } };

	(void)state;
	assert_true(pmix_is_server(env, &four, 4000));
	assert_true(pmix_is_server(env, &six, 6000));
	assert_false(pmix_is_server(env, &six, 4000));
	assert_false(pmix_is_server(env, &four, 5000));
}

static void the_servers_unix_socket_is_removed(void **state)
{
	char dir[] = "/tmp/fence-pmix.XXXXXX";
	auto_free char *variable = xasprintf("PMIX_SERVER_URI=job:0:%s/pmix-7", mkdtemp(dir));
	char *env[] = { variable, NULL };
	struct err err = { 0 };

	(void)state;
	assert_int_equal(mknod(strchr(variable, '/'), S_IFSOCK | 0600, 0), 0);
	assert_int_equal(pmix_close_side_door(env, &err), 0);
	assert_int_equal(rmdir(dir), 0);
	assert_int_equal(pmix_close_side_door(env, &err), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_forbidden_commands_change_however_the_stream_is_cut),
		cmocka_unit_test(the_older_encoding_is_screened_too),
		cmocka_unit_test(connections_must_agree_on_the_encoding),
		cmocka_unit_test(unknown_greetings_end_the_connection),
		cmocka_unit_test(so_does_what_is_not_a_plain_request),
		cmocka_unit_test(the_server_is_where_slurm_says),
		cmocka_unit_test(the_servers_unix_socket_is_removed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
