#include "jail/supervisor/stdin_pipe.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"

#define CHUNK_SIZE 65536

static bool is_exposed(const struct plan *plan)
{
	auto_free char *path = NULL;
	const struct plan_mount *mount;
	struct stat st;

	if (fstat(STDIN_FILENO, &st) < 0 || !S_ISREG(st.st_mode) || !st.st_nlink ||
	    (fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) != O_RDONLY)
		return false;
	if (st.st_uid != getuid() && access("/proc/self/fd/0", W_OK) < 0)
		return false;
	path = fd_path(STDIN_FILENO);
	mount = path ? plan_mount_at(plan, path) : NULL;
	return !mount || !plan_shows_host(mount) || !(mount->flags & MOUNT_WRITABLE);
}

int input_open(struct input *input, const struct plan *plan, struct err *err)
{
	int ends[2];

	if (!is_exposed(plan))
		return STDIN_FILENO;
	input->start = input->offset = lseek(STDIN_FILENO, 0, SEEK_CUR);
	if (input->start < 0 || pipe2(ends, O_CLOEXEC) < 0)
		return err_errno(err, "cannot pass on standard input");
	input->reader = ends[0];
	input->writer = ends[1];
	fcntl(input->writer, F_SETFL, O_NONBLOCK);
	return input->reader;
}

struct pollfd input_watch(const struct input *input)
{
	return (struct pollfd){ input->writer, POLLOUT, 0 };
}

void input_fill(struct input *input, const struct pollfd *fd)
{
	auto_free char *data = NULL;
	struct err err;
	ssize_t got;

	if (!fd->revents)
		return;
	data = xcalloc(1, CHUNK_SIZE);
	got = pread(STDIN_FILENO, data, CHUNK_SIZE, input->offset);
	if (got < 0) {
		err_errno(&err, "cannot read standard input");
		err_report(STDERR_FILENO, "sjail", &err);
	}
	if (got <= 0) {
		fd_release(&input->writer);
		return;
	}
	got = write(input->writer, data, (size_t)got);
	if (got > 0)
		input->offset += got;
}

void input_close(struct input *input)
{
	int unread;

	if (input->reader >= 0 && ioctl(input->reader, FIONREAD, &unread) == 0 &&
	    unread <= input->offset - input->start)
		lseek(STDIN_FILENO, input->offset - unread, SEEK_SET);
	fd_release(&input->reader);
	fd_release(&input->writer);
}
