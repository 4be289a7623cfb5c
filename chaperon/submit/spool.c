#include "chaperon/submit/spool.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "job/pattern.h"

#define SPOOL_PREFIX "/dev/shm/sjail-spool-"
#define CLAIM_TRIES 8
#define GATHER_MS 5
#define CHUNK 262144
#define CHUNKS_AT_ONCE 64 /* so that the shim's signals are not held up */

struct spool_file {
	size_t pattern;
	int from; /* -1 until the real srun has made its file */
	int to;
	off_t offset;
};

static int open_target(struct spool *spool, size_t index, char *const *env, struct err *err)
{
	auto_free char *name = pattern_expand(spool->patterns.v[index], env, false);
	int flags = O_WRONLY | O_CREAT | O_APPEND | (spool->appends[index] ? 0 : O_TRUNC);
	auto_free char *parent = path_parent(name);
	int fd;

	if (spool->job->options.release >= FIRST_RELEASE_WITH_MKDIR)
		request_make_dirs(spool->job->request, parent);
	fd = request_open(spool->job->request, name, flags, err);
	if (fd < 0 && err->errnum)
		return err_verbatim(err, 1, "srun: error: Could not open stdout file: %s",
				    strerror(err->errnum));
	return fd;
}

/* @name is PATTERN.JOB.STEP. */
static int adopt(struct spool *spool, const char *name, struct err *err)
{
	const char *job_name = submission_value(&spool->job->options, 0, "job-name");
	auto_free char *path = path_join(spool->dir, name);
	auto_strv struct strv parts = { 0 };
	auto_strv struct strv env = { 0 };
	struct spool_file *file = NULL;
	unsigned long long index;

	strv_split(&parts, name, ".");
	if (parts.n != 3 || !text_to_uint(parts.v[0], spool->patterns.n - 1, &index))
		return 0;
	for (size_t i = 0; i < spool->file_count; i++)
		if (spool->files[i].pattern == index && spool->files[i].from < 0)
			file = &spool->files[i];
	if (!file) {
		strv_extend(&env, spool->job->request->env.v);
		env_set(&env, "SLURM_JOB_ID", parts.v[1]);
		env_set(&env, "SLURM_STEP_ID", parts.v[2]);
		if (job_name && (spool->job->entries.n || !env_get(env.v, "SLURM_JOB_NAME")))
			env_set(&env, "SLURM_JOB_NAME", job_name);
		file = ARRAY_PUSH(spool->files, spool->file_count);
		*file = (struct spool_file){ .pattern = index, .from = -1 };
		file->to = open_target(spool, index, env.v, err);
		if (file->to < 0)
			return -1;
	}
	/* It was made under the user's umask. Unlinked, it goes when the last of us does. */
	chmod(path, 0600);
	file->from = open(path, O_RDWR | O_CLOEXEC);
	if (file->from < 0)
		return err_errno(err, "cannot read srun's output");
	inotify_add_watch(spool->job->extras.watches[1].fd, path, IN_MODIFY);
	unlink(path);
	return 0;
}

static int adopt_new(struct spool *spool, struct err *err)
{
	DIR *stream = opendir(spool->dir);
	const struct dirent *entry;
	int result = 0;

	if (!stream)
		return err_errno(err, "cannot read srun's output");
	while (result == 0 && (entry = readdir(stream)))
		result = adopt(spool, entry->d_name, err);
	closedir(stream);
	return result;
}

static int move(struct spool_file *file, size_t chunks, struct err *err)
{
	static char data[CHUNK];
	off_t start = file->offset;

	while (file->from >= 0 && chunks--) {
		ssize_t got = pread(file->from, data, sizeof(data), file->offset);

		if (got <= 0)
			break;
		if (fd_write_all(file->to, data, (size_t)got) < 0)
			return err_errno(err, "cannot write the step's output");
		file->offset += got;
	}
	/* Frees what was moved. This counts as a change too, so that what is left gets its turn. */
	if (file->offset / CHUNK > start / CHUNK)
		fallocate(file->from, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
			  file->offset / CHUNK * CHUNK);
	return 0;
}

static int move_all(struct spool *spool, size_t chunks, struct err *err)
{
	if (adopt_new(spool, err) < 0)
		return -1;
	for (size_t i = 0; i < spool->file_count; i++)
		if (move(&spool->files[i], chunks, err) < 0)
			return -1;
	return 0;
}

static int changed(struct client_watch *watch, struct err *err)
{
	struct spool *spool = watch->context;
	char events[4096];
	int result;

	/* srun writes line by line. In a flood of them, let some gather. */
	if (clock_ms() - spool->moved_ms < GATHER_MS)
		poll(NULL, 0, GATHER_MS);
	while (read(watch->fd, events, sizeof(events)) > 0)
		continue;
	result = move_all(spool, CHUNKS_AT_ONCE, err);
	spool->moved_ms = clock_ms();
	return result;
}

/* Returns the directory @path, locked, if it is the user's, still there, and nobody's in use. */
static int claim(const char *path)
{
	auto_fd int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &st) < 0 ||
	    st.st_uid != getuid() || !st.st_nlink)
		return -1;
	return take_fd(&fd);
}

void spool_sweep(void)
{
	glob_t found = { 0 };

	glob(SPOOL_PREFIX "*", GLOB_NOSORT, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		auto_fd int lock = claim(found.gl_pathv[i]);

		if (lock >= 0)
			file_remove_tree(AT_FDCWD, found.gl_pathv[i]);
	}
	globfree(&found);
}

static int make_dir(struct spool *spool, struct err *err)
{
	struct client_watch *watch = &spool->job->extras.watches[1];

	/* A sweep may claim a new directory before its maker does. */
	for (int i = 0; !spool->dir; i++) {
		auto_free char *dir = xstrdup(SPOOL_PREFIX "XXXXXX");

		if (i == CLAIM_TRIES || !mkdtemp(dir))
			return err_errno(err,
					 "cannot make a directory for srun's output in /dev/shm");
		spool->lock = claim(dir);
		if (spool->lock >= 0)
			spool->dir = take_ptr(&dir);
	}
	*watch = (struct client_watch){ inotify_init1(IN_CLOEXEC | IN_NONBLOCK), changed, spool };
	if (watch->fd < 0 || inotify_add_watch(watch->fd, spool->dir, IN_CREATE) < 0) {
		err_errno(err, "cannot watch srun's output");
		return err_remedy(err, "redirect it in the shell instead: srun COMMAND >FILE");
	}
	return 0;
}

char *spool_add(struct spool *spool, const char *pattern, bool append, struct err *err)
{
	size_t index = 0;

	if (!spool->dir && make_dir(spool, err) < 0)
		return NULL;
	while (index < spool->patterns.n && !streq(spool->patterns.v[index], pattern))
		index++;
	if (index == spool->patterns.n) {
		size_t count = index;

		*ARRAY_PUSH(spool->appends, count) = append;
		strv_push(&spool->patterns, pattern);
		/* Where the name is known, a file that cannot be opened stops the step in time. */
		if (!pattern_uses(pattern, "AjJsx")) {
			int to = open_target(spool, index, spool->job->request->env.v, err);

			if (to < 0)
				return NULL;
			*ARRAY_PUSH(spool->files, spool->file_count) =
				(struct spool_file){ .pattern = index, .from = -1, .to = to };
		}
	}
	return xasprintf("%s/%zu.%%j.%%s", spool->dir, index);
}

int spool_finish(struct spool *spool, struct err *err)
{
	return spool->dir ? move_all(spool, SIZE_MAX, err) : 0;
}

void spool_free(struct spool *spool)
{
	for (size_t i = 0; i < spool->file_count; i++) {
		fd_release(&spool->files[i].from);
		fd_release(&spool->files[i].to);
	}
	if (spool->dir) {
		file_remove_tree(AT_FDCWD, spool->dir);
		fd_release(&spool->job->extras.watches[1].fd);
		fd_release(&spool->lock);
	}
	free(spool->files);
	free(spool->appends);
	free(spool->dir);
	strv_free(&spool->patterns);
}
