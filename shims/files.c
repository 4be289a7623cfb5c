/* Files that the chaperon asks for. The kernel resolves each path here, inside the jail. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "shims/protocol.h"
#include "shims/shim.h"

static int read_whole(const char *path, size_t limit, struct buf *out)
{
	auto_fd int fd = path[0] ? open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC) : -1;

	if (path[0] && fd < 0)
		return -1;
	return buf_read_all(out, path[0] ? fd : STDIN_FILENO, limit);
}

static int check_file(const char *path, int mode)
{
	struct stat st;

	if (stat(path, &st) < 0)
		return -1;
	if (S_ISDIR(st.st_mode)) {
		errno = EISDIR;
		return -1;
	}
	return access(path, mode);
}

/* Gives the canonical form of as much of @path as exists, and checks that its mount is writable. */
static int resolve(const char *path, struct buf *out)
{
	auto_free char *known = xstrdup(path);
	auto_free char *real = NULL;

	while (!(real = realpath(known, NULL))) {
		if (streq(known, "/") || streq(known, "."))
			return -1;
		str_replace(&known, path_parent(known));
	}
	buf_add_str(out, real);
	return access(real, W_OK) < 0 && errno == EROFS ? -1 : 0;
}

int files_answer(const struct shim *shim, struct frame *frame, struct err *err)
{
	auto_free char *path = frame_str(frame);
	auto_buf struct buf data = { 0 };
	auto_buf struct buf body = { 0 };
	auto_fd int fd = -1;
	int result, flags;

	switch (frame->type) {
	case SHIM_READ:
		result = read_whole(path, (size_t)frame_int(frame), &data);
		break;
	case SHIM_OPEN:
		flags = (int)frame_int(frame);
		result = fd = open(path, flags | O_NOCTTY | O_CLOEXEC, (mode_t)frame_int(frame));
		break;
	case SHIM_ACCESS:
		result = check_file(path, (int)frame_int(frame));
		break;
	case SHIM_RESOLVE:
		result = resolve(path, &data);
		break;
	case SHIM_MAKE_DIRS:
		result = file_make_dirs(path, 0755);
		break;
	default:
		return err_set(err, "the chaperon sent a message of unknown type %u", frame->type);
	}
	wire_put_int(&body, result < 0 ? errno : 0);
	wire_put_bytes(&body, data.data, result < 0 ? 0 : data.len);
	if (wire_send(shim->socket, SHIM_REPLY, &body, &fd, fd < 0 ? 0 : 1) < 0)
		return err_errno(err, "cannot answer the chaperon");
	return 0;
}
