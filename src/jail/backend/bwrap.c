/* The bwrap backend, for hosts where only the system's bubblewrap may make namespaces. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/channel.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/layout.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "jail/backend/backend.h"
#include "jail/backend/bind.h"
#include "jail/backend/mountpoint.h"
#include "jail/backend/reaper.h"
#include "jail/backend/verify.h"

/* Only options of bubblewrap 0.4, which RHEL 8 has. */
struct translation {
	struct jail *jail;
	const struct plan *plan;
	struct buf words; /* each ends in a NUL */
	struct buf last;  /* the words that follow all steps */
	struct buf checks;
	unsigned int file_count;
};

static void translation_free(struct translation *to)
{
	buf_free(&to->words);
	buf_free(&to->last);
	buf_free(&to->checks);
}

static void add_words(struct buf *out, const char *const *words)
{
	for (; *words; words++)
		buf_add(out, *words, strlen(*words) + 1);
}
#define ADD(out, ...) add_words(out, (const char *const[]){ __VA_ARGS__, NULL })

static void add_tmpfs(struct translation *to, const char *dest, mode_t mode, bool writable)
{
	ADD(&to->words, "--tmpfs", dest);
	verify_hidden(&to->checks, dest);
	if (!writable)
		ADD(&to->last, "--remount-ro", dest);
	else if (mode)
		verify_set_mode(&to->checks, dest, mode & 07777);
}

static int add_file(struct translation *to, const char *dest, const struct buf *data, mode_t mode,
		    bool writable, struct err *err)
{
	auto_free char *name = xasprintf("%u", to->file_count++);
	auto_free char *path = stage_write(&to->jail->stage, name, data, mode, err);
	struct stat st;

	if (!path || (stat(path, &st) < 0 && err_errno(err, "cannot examine %s", path) < 0))
		return -1;
	ADD(&to->words, writable ? "--bind" : "--ro-bind", path, dest);
	if (!starts_with(dest, "/proc/"))
		verify_shown(&to->checks, dest, st.st_dev, st.st_ino, writable);
	return 0;
}

static int add_bind(struct translation *to, const struct plan_mount *step, struct err *err)
{
	auto_fd int source = bind_open_source(step, err);
	bool writable = step->flags & (MOUNT_WRITABLE | MOUNT_DEVICES);
	const char *option = writable ? "--bind" : "--ro-bind";

	if (source < 0)
		return (step->flags & MOUNT_OPTIONAL) && err->errnum == ENOENT ? 0 : -1;
	ADD(&to->words, step->flags & MOUNT_DEVICES ? "--dev-bind" : option, step->source,
	    step->dest);
	/* bubblewrap resolves the path again, so the result is checked from inside. */
	if (plan_mount_at(to->plan, step->dest) == step)
		verify_shown(&to->checks, step->dest, step->device, step->inode, writable);
	return 0;
}

static int add_step(struct translation *to, const struct plan_mount *step,
		    const struct plan_mount *enclosing, struct err *err)
{
	static const struct buf empty = { 0 };
	bool in_bind = enclosing && enclosing->kind == MOUNT_BIND;

	switch (step->kind) {
	case MOUNT_BIND:
		return add_bind(to, step, err);
	case MOUNT_TMPFS:
		add_tmpfs(to, step->dest, step->mode, step->flags & MOUNT_WRITABLE);
		break;
	case MOUNT_DIR:
		if (!in_bind)
			ADD(&to->words, "--dir", step->dest);
		break;
	case MOUNT_SYMLINK:
		if (!in_bind)
			ADD(&to->words, "--symlink", step->source, step->dest);
		break;
	case MOUNT_FILE:
		return add_file(to, step->dest, &step->data, step->mode,
				!in_bind && enclosing && (enclosing->flags & MOUNT_WRITABLE), err);
	case MOUNT_HIDE:
		if (!S_ISDIR(step->mode))
			return add_file(to, step->dest, &empty, 0444, false, err);
		add_tmpfs(to, step->dest, 0, false);
		break;
	case MOUNT_PROC:
		ADD(&to->words, "--proc", step->dest);
		if (to->jail->spec->policy->seccomp.profile != SECCOMP_NESTED &&
		    access("/proc/keys", F_OK) == 0)
			return add_file(to, "/proc/keys", &empty, 0444, false, err);
		break;
	case MOUNT_DEV:
		ADD(&to->words, "--dev", step->dest);
		ADD(&to->last, "--remount-ro", step->dest);
		break;
	}
	return 0;
}

/*
 * bubblewrap follows links to a mount point and makes what is missing, also on the host. So a point
 * within a bind is found, or made, here first. Returns 1 if the step is to be passed over.
 */
static int prepare_mountpoint(const struct plan *plan, const struct plan_mount *step,
			      const struct plan_mount *enclosing, struct err *err)
{
	bool directory = step->kind == MOUNT_BIND || step->kind == MOUNT_HIDE ?
				 S_ISDIR(step->mode) :
				 step->kind != MOUNT_FILE;
	auto_fd int top = -1;
	auto_fd int target = -1;
	const char *rest;

	if (!enclosing || enclosing->kind != MOUNT_BIND || step->kind == MOUNT_SYMLINK ||
	    streq(step->dest, enclosing->dest))
		return 0;
	top = bind_open_source(enclosing, err);
	if (top < 0)
		return (enclosing->flags & MOUNT_OPTIONAL) && err->errnum == ENOENT ? 0 : -1;
	rest = step->dest + strlen(enclosing->dest) + 1;
	target = mountpoint_may_create(plan, enclosing) ?
			 mountpoint_make(top, rest, directory, 0700) :
			 file_open_nolinks(top, rest, O_PATH, 0);
	if (target >= 0)
		return 0;
	if (errno == ENOENT && (step->flags & MOUNT_OPTIONAL))
		return 1;
	return mountpoint_error(plan, enclosing, step->dest, err);
}

static void add_socket(struct translation *to, const char *dest)
{
	auto_free char *path = path_join(to->jail->stage.path, path_base(dest));

	ADD(&to->words, "--ro-bind", path, dest);
}

static int translate(struct translation *to, struct err *err)
{
	ADD(&to->words, "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--as-pid-1",
	    "--die-with-parent");
	if (to->jail->network == NETWORK_OWN)
		ADD(&to->words, "--unshare-net");
	for (size_t i = 0; i < to->plan->mount_count; i++) {
		const struct plan_mount *step = &to->plan->mounts[i];
		const struct plan_mount *enclosing = mountpoint_enclosing(to->plan, i, step->dest);
		int result = prepare_mountpoint(to->plan, step, enclosing, err);

		if (result < 0 || (result == 0 && add_step(to, step, enclosing, err) < 0))
			return -1;
	}
	if (jail_listen(to->jail, to->jail->stage.fd, err) < 0)
		return -1;
	add_socket(to, INSIDE_CHANNEL);
	if (to->jail->chaperon_listener >= 0)
		add_socket(to, INSIDE_CHAPERON);
	buf_add(&to->words, buf_str(&to->last), to->last.len);
	ADD(&to->words, "--remount-ro", "/", "--chdir", "/");
	verify_hidden(&to->checks, "/");
	return 0;
}

static int start(struct jail *jail, int control, struct err *err)
{
	__attribute__((cleanup(translation_free))) struct translation to = { .jail = jail,
									     .plan = &jail->built };
	auto_free char *program = backend_find_program("bwrap", err);
	char *const argv[] = {
		program, "--args", "4", INSIDE_LIBEXEC "/" INIT_NAME, "--init", NULL
	};
	auto_fd int words = -1;
	int result;

	if (!program)
		return BACKEND_UNAVAILABLE;
	if (stage_make(&jail->stage, err) < 0 || translate(&to, err) < 0)
		return -1;
	words = fd_from_memory("bwrap", to.words.data, to.words.len);
	if (words < 0)
		return err_errno(err, "cannot run %s", program);
	result = reaper_run(jail, control, argv, NULL, words, err);
	return result < 0 ? result : verify_send(jail, &to.checks, err);
}

static const char *const differences[] = {
	"a file system that the host mounts later, within a mapped tree, appears with its own "
	"flags",
	"a job's tasks are started by the jail's init, so they share one cgroup",
	NULL,
};

const struct backend backend_bwrap = { .name = "bwrap",
				       .differences = differences,
				       .mounts = true,
				       .own_root = true,
				       .late_copies = true,
				       .start = start };
