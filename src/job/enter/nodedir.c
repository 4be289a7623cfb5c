#include "job/enter/nodedir.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "policy/clients.h"

#define NAMES_TO_TRY 64
#define CREATE_TRIES 16
#define KEEPER_WAIT_MS 10000
#define SQUEUE_TIMEOUT_MS 5000
#define SQUEUE_OUTPUT_MAX (16U << 20)

enum {
	IN_TMP,
	IN_SHM
};
static const char *const bases[] = { [IN_TMP] = "/tmp", [IN_SHM] = "/dev/shm" };

static int open_dir(int dir, const char *name)
{
	return openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Whatever the user's umask is. */
static int make_dir(int dir, const char *name, mode_t mode)
{
	mode_t mask = umask(0);
	int result = mkdirat(dir, name, mode);

	umask(mask);
	return result < 0 && errno != EEXIST ? -1 : open_dir(dir, name);
}

/* Another user may have taken the name, so take the first that is free or ours. */
static int open_user_dir(const char *base, bool create)
{
	for (int i = 0; i < NAMES_TO_TRY; i++) {
		auto_free char *path = i ? xasprintf("%s/sjail-%u.%d", base, getuid(), i) :
					   xasprintf("%s/sjail-%u", base, getuid());
		auto_fd int fd = create ? make_dir(AT_FDCWD, path, 0700) : open_dir(AT_FDCWD, path);
		struct stat st;

		if (fd < 0 && errno != EACCES && errno != ENOTDIR && errno != ELOOP)
			return -1;
		if (fd >= 0 && fstat(fd, &st) == 0 && st.st_uid == getuid() && !(st.st_mode & 077))
			return take_fd(&fd);
	}
	errno = EEXIST;
	return -1;
}

/* Returns the job's directory, and in *@files the path of the part that the jail gets. */
static int open_job_dir(const char *base, const char *name, char **files, struct err *err)
{
	/* A job that ends removes the user's directory if it is empty, perhaps under our feet. */
	for (int i = 0; i < CREATE_TRIES; i++) {
		auto_fd int user = open_user_dir(base, true);
		auto_fd int job = user < 0 ? -1 : make_dir(user, name, 0700);
		auto_fd int inner = job < 0 ? -1 : make_dir(job, "files", 01777);

		*files = inner < 0 ? NULL : fd_path(inner);
		if (*files)
			return take_fd(&job);
		if (errno != ENOENT)
			break;
	}
	err_errno(err, "cannot make the job's directory in %s", base);
	return err_remedy(err, "ask your administrator to check %s on this node", base);
}

int nodedir_open(struct nodedir *dirs, const struct policy *policy, const char *job_id,
		 const char *step, struct err *err)
{
	auto_fd int tmp = -1;

	*dirs = (struct nodedir){ .job = -1, .step = -1, .step_name = xstrdup(step) };
	dirs->job_name = xasprintf("%s.%s", job_id, path_base(policy->project_state));
	dirs->job = open_job_dir(bases[IN_SHM], dirs->job_name, &dirs->shm_dir, err);
	if (dirs->job < 0)
		return -1;
	flock(dirs->job, LOCK_SH);
	tmp = open_job_dir(bases[IN_TMP], dirs->job_name, &dirs->tmp_dir, err);
	if (tmp < 0)
		return -1;
	dirs->step = make_dir(dirs->job, step, 0700);
	return dirs->step < 0 ? err_errno(err, "cannot make the step's directory") : 0;
}

int nodedir_lock(const struct nodedir *dirs, const char *name)
{
	mode_t mask = umask(077);
	auto_fd int fd = openat(dirs->step, name, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	umask(mask);
	return fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0 ? -1 : take_fd(&fd);
}

static void remove_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_LEN(bases); i++) {
		auto_fd int user = open_user_dir(bases[i], false);
		auto_free char *path = user < 0 ? NULL : fd_path(user);

		if (path && file_remove_tree(user, name) == 0)
			rmdir(path);
	}
}

/* Counts with directories, which RLIMIT_FSIZE cannot forbid. */
static bool is_last(const struct nodedir *dirs, size_t local_tasks)
{
	for (size_t i = 1; i < local_tasks; i++) {
		auto_free char *name = xasprintf("ended.%zu", i);

		if (mkdirat(dirs->step, name, 0700) == 0)
			return false;
	}
	return true;
}

void nodedir_leave(struct nodedir *dirs, size_t local_tasks, bool job_ends)
{
	long long deadline = clock_ms() + KEEPER_WAIT_MS;

	if (!is_last(dirs, local_tasks))
		return;
	/* Processes that the task left behind write to /tmp until the keeper has ended them. */
	while (job_ends && flock(dirs->step, LOCK_EX | LOCK_NB) < 0 && clock_ms() < deadline)
		usleep(500);
	if (job_ends)
		remove_named(dirs->job_name);
	else
		file_remove_tree(dirs->job, dirs->step_name);
}

static void list_jobs(struct strv *names)
{
	for (size_t i = 0; i < ARRAY_LEN(bases); i++) {
		auto_fd int user = open_user_dir(bases[i], false);
		DIR *stream = user < 0 ? NULL : fdopendir(user);
		const struct dirent *entry;

		if (!stream)
			continue;
		take_fd(&user);
		while ((entry = readdir(stream)))
			if (entry->d_name[0] != '.' && !strv_has(names, entry->d_name))
				strv_push(names, entry->d_name);
		closedir(stream);
	}
}

static char *job_id_of(const char *name)
{
	return xstrndup(name, strcspn(name, "."));
}

void nodedir_remove_job(const char *job_id)
{
	auto_strv struct strv names = { 0 };

	list_jobs(&names);
	strv_each(name, &names) {
		auto_free char *id = job_id_of(*name);

		if (streq(id, job_id))
			remove_named(*name);
	}
}

static bool is_in_use(const char *name)
{
	auto_fd int user = open_user_dir(bases[IN_SHM], false);
	auto_fd int job = user < 0 ? -1 : open_dir(user, name);

	return job >= 0 && flock(job, LOCK_EX | LOCK_NB) < 0;
}

static int list_running(const struct policy *policy, char *const *env, struct strv *ids)
{
	auto_free char *path = clients_real_path(policy, "squeue");
	auto_strv struct strv argv = { 0 };
	auto_buf struct buf out = { 0 };
	struct err err;

	strv_split(&argv,
		   "squeue --me --all --noheader --format=%A "
		   "--states=running,suspended,stopped,configuring,completing",
		   " ");
	if (spawn_capture(&(struct spawn){ .path = path, .argv = argv.v, .env = env }, &out,
			  SQUEUE_OUTPUT_MAX, SQUEUE_TIMEOUT_MS, &err) != 0)
		return -1;
	strv_split(ids, buf_str(&out), " \n");
	return 0;
}

void nodedir_sweep(const struct policy *policy, char *const *env)
{
	auto_strv struct strv names = { 0 };
	auto_strv struct strv running = { 0 };

	list_jobs(&names);
	for (size_t i = names.n; i-- > 0;)
		if (is_in_use(names.v[i]))
			strv_remove(&names, i);
	/* A job between two steps looks like one that has ended; only Slurm can tell. */
	if (!names.n || !policy->slurm.bindir || list_running(policy, env, &running) < 0)
		return;
	strv_each(name, &names) {
		auto_free char *id = job_id_of(*name);

		if (!strv_has(&running, id) && !is_in_use(*name))
			remove_named(*name);
	}
}
