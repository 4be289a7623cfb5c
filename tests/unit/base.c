/* The base library: text, paths, files, frames and spawning. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/json.h"
#include "base/links.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "base/wire.h"

static void paths_are_cleaned_and_compared_by_component(void **state)
{
	auto_free char *clean = path_clean("//a/./b/../../../c//d/");

	(void)state;
	assert_string_equal(clean, "/c/d");
	assert_true(path_within("/a/b", "/a"));
	assert_true(path_within("/a", "/a"));
	assert_true(path_within("/a", "/"));
	assert_false(path_within("/ab", "/a"));
}

static void numbers_are_digits_alone(void **state)
{
	static const char *const bad[] = { "",	 "-1",	"+1",  " 1",
					   "1 ", "0x1", "101", "18446744073709551617" };
	unsigned long long value = 0;

	(void)state;
	assert_true(text_to_uint("100", 100, &value));
	assert_int_equal(value, 100);
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_false(text_to_uint(bad[i], 100, &value));
}

static void escaped_text_cannot_drive_a_terminal(void **state)
{
	auto_buf struct buf out = { 0 };

	(void)state;
	text_escape(&out, "\x1b[2J\r\xc2\x9b\xff é");
	assert_string_equal(buf_str(&out), "\\x1b[2J\\x0d\\xc2\\x9b\\xff é");
	buf_free(&out);
	text_escape(&out, "a\u200bb\u2028");
	assert_string_equal(buf_str(&out), "a\\xe2\\x80\\x8bb\\xe2\\x80\\xa8");
}

static void quoted_words_survive_a_shell(void **state)
{
	static const char word[] = "a 'b' \"$(c)\" `d` \\ \n*";
	auto_buf struct buf line = { 0 };
	auto_buf struct buf out = { 0 };
	struct err err;

	(void)state;
	buf_add_str(&line, "printf %s ");
	text_shell_quote(&line, word);
	assert_int_equal(
		spawn_capture(&(struct spawn){ .path = "/bin/sh",
					       .argv = (char *[]){ "sh", "-c", line.data, NULL } },
			      &out, 100, -1, &err),
		0);
	assert_string_equal(buf_str(&out), word);
}

static void a_spawned_program_inherits_no_descriptor_or_variable(void **state)
{
	auto_fd int leaked = fcntl(STDERR_FILENO, F_DUPFD, 77);
	auto_buf struct buf out = { 0 };
	struct err err;

	(void)state;
	assert_int_equal(leaked, 77);
	setenv("LEAKED", "1", 1);
	spawn_capture(&(struct spawn){ .path = "/bin/sh",
				       .argv = (char *[]){ "sh", "-c",
							   "[ -e /dev/fd/77 ]; echo $?$LEAKED $PWD",
							   NULL } },
		      &out, 100, -1, &err);
	assert_string_equal(buf_str(&out), "1 /\n");
}

/* The pipe at descriptor 3 ends once the program and its children all have. */
static void a_program_past_its_time_is_killed_with_its_children(void **state)
{
	static char *const scripts[] = { "sleep 40; :", "exec >&-; sleep 40; :" };

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(scripts); i++) {
		auto_buf struct buf out = { 0 };
		struct err err;
		int ends[2];

		assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
		assert_int_equal(
			spawn_capture(
				&(struct spawn){ .path = "/bin/sh",
						 .argv = (char *[]){ "sh", "-c", scripts[i], NULL },
						 .fds = (int[]){ -1, -1, -1, ends[1] },
						 .fd_count = 4,
						 .new_session = true },
				&out, 100, 300, &err),
			-1);
		assert_int_equal(err.errnum, ETIMEDOUT);
		close(ends[1]);
		assert_int_equal(fd_wait(ends[0], POLLIN, 20000), 1);
		close(ends[0]);
	}
}

static void links_are_neither_opened_nor_removed_through(void **state)
{
	char top[] = "/tmp/sjail-test-XXXXXX";
	auto_fd int dir = open(mkdtemp(top), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	auto_fd int file = -1;

	(void)state;
	assert_int_equal(mkdirat(dir, "kept", 0700), 0);
	assert_int_equal(mkdirat(dir, "tree", 0700), 0);
	assert_int_equal(file_replace(dir, "kept/file", "x", 1, 0600), 0);
	assert_int_equal(symlinkat("../kept", dir, "tree/link"), 0);
	file = file_open_nolinks(dir, "kept/file", O_RDONLY, 0);
	assert_true(file >= 0);
	assert_int_equal(file_open_nolinks(dir, "tree/link/file", O_RDONLY, 0), -1);
	assert_int_equal(file_open_nolinks(dir, "tree/../kept/file", O_RDONLY, 0), -1);
	assert_int_equal(file_remove_tree(dir, "tree"), 0);
	assert_int_equal(faccessat(dir, "tree", F_OK, 0), -1);
	assert_int_equal(faccessat(dir, "kept/file", F_OK, 0), 0);
	assert_int_equal(file_remove_tree(AT_FDCWD, top), 0);
}

static void a_frame_carries_any_bytes_and_descriptors(void **state)
{
	auto_frame struct frame frame = { 0 };
	auto_strv struct strv list = { 0 };
	auto_buf struct buf body = { 0 };
	auto_buf struct buf bytes = { 0 };
	struct err err;
	int ends[2];

	(void)state;
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	wire_put_int(&body, -7);
	wire_put_bytes(&body, "a\0b", 3);
	wire_put_list(&body, (char *[]){ "", "\xff\n", NULL });
	assert_int_equal(wire_send(ends[0], 9, &body, ends, 1), 0);
	assert_int_equal(wire_receive(ends[1], &frame, -1, &err), 1);
	assert_int_equal(frame.type, 9);
	assert_int_equal(frame.fd_count, 1);
	assert_int_equal(frame_int(&frame), -7);
	frame_bytes(&frame, &bytes);
	assert_memory_equal(bytes.data, "a\0b", 3);
	assert_false(frame_done(&frame));
	frame_list(&frame, &list);
	assert_true(frame_done(&frame));
	assert_string_equal(list.v[1], "\xff\n");
	frame.at = sizeof(int64_t);
	free(frame_str(&frame));
	assert_true(frame.broken);
	close(ends[0]);
	close(ends[1]);
}

static void descriptors_that_cannot_be_sent_are_answered_with_the_cause(void **state)
{
	auto_frame struct frame frame = { 0 };
	struct err err;
	int ends[2];

	(void)state;
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	assert_int_equal(wire_answer(ends[0], ends, 2), 0);
	assert_int_equal(wire_receive(ends[1], &frame, -1, &err), 1);
	assert_int_equal(frame.type, 0);
	assert_int_equal(frame.fd_count, 2);
	assert_int_equal(wire_answer(ends[0], (int[]){ -1 }, 1), 0);
	assert_int_equal(wire_receive(ends[1], &frame, -1, &err), 1);
	assert_int_equal(frame.type, EBADF);
	assert_int_equal(frame.fd_count, 0);
	close(ends[0]);
	close(ends[1]);
}

static void assert_refused(uint16_t version, uint32_t length, const char *cause)
{
	const struct {
		uint16_t version, type;
		uint32_t length;
	} header = { version, 1, length };
	auto_frame struct frame frame = { 0 };
	struct err err;
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	assert_int_equal(fd_write_all(ends[0], &header, sizeof(header)), 0);
	close(ends[0]);
	assert_int_equal(wire_receive(ends[1], &frame, -1, &err), -1);
	assert_string_equal(err.cause, cause);
	close(ends[1]);
}

static void bad_frames_are_refused(void **state)
{
	(void)state;
	assert_refused(WIRE_VERSION + 1, 0, "a message has version 2, not 1");
	assert_refused(WIRE_VERSION, WIRE_BODY_MAX + 1, "a message is larger than 16 MiB");
	assert_refused(WIRE_VERSION, WIRE_BODY_MAX, "a message was cut short");
}

static void json_is_strict_and_keeps_any_byte(void **state)
{
	static const char good[] = "{\"k\":\"\xc3\xa9\xff\"}";
	static const char *const bad[] = { "{\"k\":\"\xff\",}", "{\"k\":\xff}", "{\"k\":1}\xff" };
	struct err err;
	auto_json struct json_object *object = json_parse(good, strlen(good), &err);

	(void)state;
	assert_string_equal(json_get_str(object, "k"), "\xc3\xa9\xff");
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_null(json_parse(bad[i], strlen(bad[i]), &err));
}

static bool is_not_second(const struct path_link *link, const void *context)
{
	(void)context;
	return !ends_with(link->path, "/second");
}

static void links_are_judged_before_they_are_followed_and_never_made_through(void **state)
{
	char top[] = "/tmp/sjail-test-XXXXXX";
	auto_fd int dir = open(mkdtemp(top), O_PATH | O_CLOEXEC);
	auto_fd int made = file_make_dirs_nolinks(dir, "a/b", 0700, NULL);
	auto_free char *path = path_join(top, "first/../b/absent/x");
	auto_link_walk struct link_walk whole = { 0 }, stopped = { .may_follow = is_not_second };

	(void)state;
	assert_true(made >= 0);
	assert_int_equal(symlinkat("second", dir, "first"), 0);
	assert_int_equal(symlinkat("a/b", dir, "second"), 0);
	assert_int_equal(link_walk(&whole, path), 0);
	assert_true(ends_with(whole.real, "/a/b/absent/x"));
	assert_true(ends_with(whole.missing_in, "/a/b"));
	assert_int_equal(whole.missing, ENOENT);
	assert_int_equal(link_walk(&stopped, path), -1);
	assert_int_equal(errno, EPERM);
	assert_true(ends_with(stopped.real, "/second"));

	assert_int_equal(file_make_dirs_nolinks(dir, "second/c", 0700, NULL), -1);
	assert_int_equal(file_make_dirs_nolinks(made, "../c", 0700, NULL), -1);
	assert_int_equal(faccessat(dir, "a/b/c", F_OK, 0) + faccessat(dir, "a/c", F_OK, 0), -2);
	assert_int_equal(file_remove_tree(AT_FDCWD, top), 0);
}

static int succeed(struct err *err)
{
	(void)err;
	return 0;
}

static int refuse(struct err *err)
{
	return err_set(err, "no");
}

static int vanish(struct err *err)
{
	(void)err;
	_exit(0);
}

static void a_probe_that_says_nothing_has_failed(void **state)
{
	struct err err;

	(void)state;
	assert_int_equal(spawn_probe(succeed, &err), 0);
	assert_int_equal(spawn_probe(vanish, &err), -1);
	assert_int_equal(spawn_probe(refuse, &err), -1);
	assert_string_equal(err.cause, "no");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(paths_are_cleaned_and_compared_by_component),
		cmocka_unit_test(numbers_are_digits_alone),
		cmocka_unit_test(escaped_text_cannot_drive_a_terminal),
		cmocka_unit_test(quoted_words_survive_a_shell),
		cmocka_unit_test(a_spawned_program_inherits_no_descriptor_or_variable),
		cmocka_unit_test(a_program_past_its_time_is_killed_with_its_children),
		cmocka_unit_test(links_are_neither_opened_nor_removed_through),
		cmocka_unit_test(a_frame_carries_any_bytes_and_descriptors),
		cmocka_unit_test(descriptors_that_cannot_be_sent_are_answered_with_the_cause),
		cmocka_unit_test(links_are_judged_before_they_are_followed_and_never_made_through),
		cmocka_unit_test(a_probe_that_says_nothing_has_failed),
		cmocka_unit_test(bad_frames_are_refused),
		cmocka_unit_test(json_is_strict_and_keeps_any_byte),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
