#include "base/channel.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/socket.h"
#include "base/wire.h"

/* Anyone can make an entry in CHANNEL_PARENT, but nobody else can replace one of the user's. */
static void find_beneath(const char *tops, const char *rest, struct strv *paths)
{
	glob_t found = { 0 };

	(void)glob(tops, 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		const char *top = found.gl_pathv[i];
		auto_free char *pattern = path_join(top, rest);
		glob_t sockets = { 0 };
		struct stat st;

		if (lstat(top, &st) == 0 && S_ISDIR(st.st_mode) && st.st_uid == geteuid() &&
		    !(st.st_mode & 077) && !strpbrk(top, "*?[\\") &&
		    glob(pattern, 0, NULL, &sockets) == 0)
			strv_extend(paths, sockets.gl_pathv);
		globfree(&sockets);
	}
	globfree(&found);
}

void channel_find_in_steps(const char *name, struct strv *paths)
{
	/* A job's jail writes only in "files", beside the steps' directories. */
	auto_free char *pattern = path_join("*/step.*", name);

	find_beneath(CHANNEL_PARENT "/sjail-[0-9]*", pattern, paths);
}

void channel_find(struct strv *paths)
{
	find_beneath(CHANNEL_PARENT "/" CHANNEL_PREFIX "*", CHANNEL_SOCKET, paths);
	channel_find_in_steps(CHANNEL_SOCKET, paths);
}

int channel_ask(const char *path, char *const *words)
{
	/* By its descriptor, since the path may be longer than an address. */
	auto_fd int file = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	auto_fd int socket = file < 0 ? -1 : unix_connect_now(fd_name(file).text);
	auto_buf struct buf body = { 0 };

	wire_put_list(&body, words);
	if (socket < 0 || wire_send(socket, CHANNEL_VERSION, &body, NULL, 0) < 0)
		return -1;
	return take_fd(&socket);
}

struct json_object *channel_await(int socket, int timeout_ms, struct err *err)
{
	auto_frame struct frame frame = { 0 };
	auto_json struct json_object *answer = NULL;
	auto_free char *text = NULL;
	struct json_object *result;
	int got = wire_receive(socket, &frame, timeout_ms, err);

	if (got == 0)
		err_set(err, "the connection was closed");
	if (got <= 0)
		return NULL;
	text = frame_str(&frame);
	answer = json_parse(text, strlen(text), err);
	result = json_get(answer, "result", json_type_object);
	if (result)
		return json_object_get(result);
	err_set(err, "%s", json_get_str(answer, "error") ?: "the answer is malformed");
	err_remedy(err, "%s", json_get_str(answer, "fix") ?: "");
	return NULL;
}
