/*
 * Outside. The system's diff gets two files in memory and fixed words: no name of the jail's, no
 * variable, and nothing of git's.
 */
#include "run/checkpoint/patch.h"

#include <string.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/spawn.h"

#define DIFF_PATH "/usr/bin/diff"
#define TEXT_MAX (1U << 20)
#define DIFF_MS 5000

static bool has_text(const struct manifest *manifest, uint32_t index)
{
	return index != NO_ENTRY && S_ISREG(manifest->v[index].mode);
}

/* A sealed copy of what @fd holds, if that is text; else -1. */
static int as_text(int fd)
{
	auto_buf struct buf text = { 0 };

	if (fd < 0 || lseek(fd, 0, SEEK_SET) < 0 || buf_read_all(&text, fd, TEXT_MAX) < 0 ||
	    strlen(buf_str(&text)) != text.len)
		return -1;
	return fd_from_memory("sjail-diff", buf_str(&text), text.len);
}

static int old_text(const struct changes *changes, uint32_t index)
{
	const struct entry *old = has_text(changes->old, index) ? &changes->old->v[index] : NULL;
	auto_fd int fd = memfd_create("sjail-diff", MFD_CLOEXEC);

	if (old && (old->size > TEXT_MAX || (old->kept != KEPT_COPY && old->kept != KEPT_CLONE) ||
		    blobs_extract(changes->blobs, old, fd) < 0))
		return -1;
	return as_text(fd);
}

static int new_text(const struct changes *changes, uint32_t index)
{
	auto_cursor struct cursor cursor = CURSOR(changes->root, changes->now);
	auto_fd int fd = -1, reader = -1;

	if (!has_text(changes->now, index))
		return fd_from_memory("sjail-diff", "", 0);
	fd = changes->now->v[index].size > TEXT_MAX ? -1 : cursor_open(&cursor, index);
	reader = fd < 0 ? -1 : reopen_to_read(fd, false);
	return as_text(reader);
}

bool patch_add(struct json_object *item, const struct changes *changes, const struct change *change)
{
	char *argv[] = { "diff", "-u", "/proc/self/fd/3", "/proc/self/fd/4", NULL };
	auto_fd int old = -1, now = -1;
	auto_buf struct buf out = { 0 };
	const char *hunks;
	struct err err;

	if (change->kind <= CHANGE_MODE || change->kind == CHANGE_UNKNOWN ||
	    !(has_text(changes->old, change->old) || has_text(changes->now, change->now)))
		return false;
	old = old_text(changes, change->old);
	now = old < 0 ? -1 : new_text(changes, change->now);
	if (now < 0)
		return false;
	if (spawn_capture(&(struct spawn){ .path = DIFF_PATH,
					   .argv = argv,
					   .fds = (int[]){ -1, -1, -1, old, now },
					   .fd_count = 5 },
			  &out, 8 * (size_t)TEXT_MAX, DIFF_MS, &err) < 0) {
		if (!json_get_str(item, "note"))
			json_add_str(item, "note", DIFF_PATH " could not compare its lines");
		return true;
	}
	hunks = strstr(buf_str(&out), "\n@@ ");
	json_add_text(item, "patch", hunks ? hunks + 1 : NULL);
	return true;
}
