/*
 * Runs outside, and reads only the state directory, which no jail can write. Hosts share nothing
 * but modes and times, asked of the server, and no two hosts' clocks are compared.
 */
#include "run/presence.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <time.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "jail/supervisor/stop_signal.h"
#include "job/stop_mark.h"
#include "run/project_lock.h"

#define RUNNING_DIR "running"
#define FIRST_LOOK_MS (PRESENCE_SETTLE_MS - 200)
#define LOOK_MS 2000
#define LOOKS_PER_BEAT 3
#define STOPPING_MS 500
#define KILL_AFTER_MS 20000 /* for a supervisor that does not act */
#define END_WAIT_MS 2000
#define RECORD_MAX (64 << 10)
#define SWEEP_SECONDS 86400

/* Two sessions on one host may not see the same pids. */
static char *pid_space(void)
{
	struct utsname host = { 0 };
	struct stat st = { 0 };

	(void)uname(&host);
	(void)stat("/proc/self/ns/pid", &st);
	return xasprintf("%s %llu", host.nodename, (unsigned long long)st.st_ino);
}

static char *record_path(const struct policy *policy)
{
	return xasprintf("%s/" RUNNING_DIR "/%s", policy->state_dir, policy->jail_id);
}

static char *record_text(const struct policy *policy, pid_t supervisor, time_t started)
{
	auto_json struct json_object *record = json_object_new_object();
	auto_free char *network = policy_value_text(policy, "network.mode");
	auto_free char *space = pid_space();
	struct utsname host = { 0 };

	(void)uname(&host);
	json_add_int(record, "version", PRESENCE_VERSION);
	json_add_text(record, "jail", policy->jail_id);
	json_add_text(record, "host", host.nodename);
	json_add_int(record, "pid", supervisor);
	json_add_str(record, "pid_space", space);
	json_add_text(record, "project", policy->project);
	json_add_str(record, "project_state", policy->project_state);
	json_add_text(record, "profile", policy->agent.name);
	json_add_text(record, "network", network);
	json_add_int(record, "started", started);
	return xasprintf("%s\n", json_text(record));
}

/* Returns true if this jail alone is asked to end. What a full disk refuses is tried again. */
static bool beat(const char *path, const char *text)
{
	auto_free char *directory = path_parent(path);
	struct statx st;

	if (utimensat(AT_FDCWD, path, NULL, 0) == 0)
		return stat_fresh(path, &st) == 0 && st.stx_mode & S_ISVTX;
	if (file_replace(AT_FDCWD, path, text, strlen(text), 0600) < 0 &&
	    mkdir(directory, 0700) == 0)
		(void)file_replace(AT_FDCWD, path, text, strlen(text), 0600);
	return false;
}

/* Has the time of @bell changed since *@last? */
static bool has_rung(const char *bell, struct statx_timestamp *last)
{
	struct statx st;

	if (stat_fresh(bell, &st) < 0 ||
	    (st.stx_mtime.tv_sec == last->tv_sec && st.stx_mtime.tv_nsec == last->tv_nsec))
		return false;
	*last = st.stx_mtime;
	return true;
}

static bool lives_on(int socket, pid_t supervisor, int wait_ms)
{
	return fd_wait(socket, POLLIN, wait_ms) == 0 && getppid() == supervisor;
}

static void watch(const struct policy *policy, int socket, pid_t supervisor, time_t started)
{
	auto_free char *path = record_path(policy);
	auto_free char *bell = path_join(policy->project_state, PROJECT_LOCK_FILE);
	auto_free char *text = record_text(policy, supervisor, started);
	struct statx_timestamp rung = { 0 };
	long long asked = 0;
	unsigned int look = 0;

	/* A jail may start in a stopped project. Only a later --stop ends it. */
	(void)has_rung(bell, &rung);
	do {
		if (!asked && has_rung(bell, &rung) && stop_mark_read(policy->project_state) > 0)
			asked = clock_ms();
		if (look++ % LOOKS_PER_BEAT == 0 && beat(path, text) && !asked)
			asked = clock_ms();
		if (asked && getppid() == supervisor)
			presence_stop_local(supervisor, asked);
	} while (lives_on(socket, supervisor, asked ? STOPPING_MS : LOOK_MS));
	(void)unlink(path);
}

int presence_start(struct presence *presence, const struct policy *policy, struct err *err)
{
	pid_t supervisor = getpid();
	time_t started = time(NULL);
	sigset_t all;

	presence->began_stopped = stop_mark_read(policy->project_state) != 0;
	presence->pid = spawn_fork(&presence->socket);
	if (presence->pid < 0)
		return err_errno(err, "cannot start the process that lets --stop end the jail");
	if (presence->pid > 0)
		return 0;
	/* It must go on while the supervisor is suspended, and tidy up after one that is killed. */
	sigfillset(&all);
	(void)sigprocmask(SIG_SETMASK, &all, NULL);
	(void)setsid();
	(void)prctl(PR_SET_NAME, "sjail-presence");
	(void)prctl(PR_SET_DUMPABLE, 0);
	(void)fd_close_from(0, &presence->socket, 1);
	(void)fd_fill_stdio();
	for (char **entry = environ; entry && *entry; entry++)
		explicit_bzero(*entry, strlen(*entry));
	if (lives_on(presence->socket, supervisor, FIRST_LOOK_MS))
		watch(policy, presence->socket, supervisor, started);
	_exit(0);
}

bool presence_was_stopped(const struct presence *presence, const struct policy *policy)
{
	auto_free char *path = record_path(policy);
	struct statx st;

	return (!presence->began_stopped && stop_mark_read(policy->project_state) > 0) ||
	       (stat_fresh(path, &st) == 0 && st.stx_mode & S_ISVTX);
}

void presence_end(struct presence *presence)
{
	(void)shutdown(presence->socket, SHUT_WR);
	if (fd_wait(presence->socket, POLLIN, END_WAIT_MS) > 0)
		(void)spawn_wait(presence->pid);
	else
		(void)kill(presence->pid, SIGKILL);
	fd_release(&presence->socket);
}

static bool is_known_dead(struct json_object *record)
{
	auto_free char *space = pid_space();
	int64_t pid = json_get_int(record, "pid", 0);

	return streq(json_get_str(record, "pid_space") ?: "", space) && pid > 0 &&
	       kill((pid_t)pid, 0) < 0 && errno == ESRCH;
}

/* Returns -1 with errno set for a record that is there and cannot be read. */
static int add_record(const char *path, int64_t now, struct json_object *jails)
{
	auto_json struct json_object *record = NULL;
	auto_buf struct buf text = { 0 };
	struct err ignored;
	struct statx st;
	int64_t age;

	if (stat_fresh(path, &st) < 0 || file_read(AT_FDCWD, path, &text, RECORD_MAX) < 0)
		return errno == ENOENT || errno == ESTALE ? 0 : -1;
	age = now - st.stx_mtime.tv_sec;
	record = json_parse(buf_str(&text), text.len, &ignored);
	/* Should its jail live after all, it makes the record again. */
	if (age > SWEEP_SECONDS || is_known_dead(record)) {
		(void)unlink(path);
		return 0;
	}
	if (strchr(path_base(path), '.'))
		return 0;
	if (json_get_int(record, "version", 0) != PRESENCE_VERSION ||
	    !json_get_str(record, "jail") || !json_get_str(record, "host") ||
	    !json_get_str(record, "project_state")) {
		errno = EBADMSG;
		return age > PRESENCE_SILENT_SECONDS ? 0 : -1;
	}
	json_add_str(record, "state", age > PRESENCE_SILENT_SECONDS ? "silent" : "running");
	json_add_str(record, "record", path);
	return json_object_array_add(jails, take_ptr(&record));
}

int presence_list(const char *state_dir, struct json_object *jails, struct err *err)
{
	auto_free char *directory = path_join(state_dir, RUNNING_DIR);
	struct dirent **entries = NULL;
	int64_t now = time(NULL);
	int count, result = 0;
	struct statx st;
	bool touched;

	(void)stat_fresh(state_dir, &st);
	/* This reads the clock that dates the records: on NFS, the server's. */
	touched = utimensat(AT_FDCWD, directory, NULL, 0) == 0;
	if (stat_fresh(directory, &st) == 0 && touched)
		now = st.stx_mtime.tv_sec;
	count = scandir(directory, &entries, NULL, alphasort);
	if (count < 0 && errno != ENOENT)
		return err_errno(err, "cannot read %s", directory);
	for (int i = 0; i < count; i++) {
		auto_free char *path = path_join(directory, entries[i]->d_name);

		if (entries[i]->d_name[0] != '.' && add_record(path, now, jails) < 0) {
			err_errno(err, "cannot read %s", path);
			result = err_remedy(err, "use the release of sjail that started that jail");
		}
		free(entries[i]);
	}
	free(entries);
	return result;
}

int presence_stop_all(const char *project_state)
{
	auto_free char *bell = path_join(project_state, PROJECT_LOCK_FILE);
	auto_fd int made = -1;

	if (utimensat(AT_FDCWD, bell, NULL, 0) == 0)
		return 0;
	/* The state may have been deleted under a running jail. */
	if (errno == ENOENT)
		made = open(bell, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	return made < 0 ? -1 : 0;
}

int presence_stop_one(struct json_object *record)
{
	return chmod(json_get_str(record, "record") ?: "", S_ISVTX | 0600);
}

void presence_stop_local(pid_t supervisor, long long since)
{
	if (clock_ms() - since > KILL_AFTER_MS) {
		(void)kill(supervisor, SIGKILL);
		return;
	}
	(void)sigqueue(supervisor, STOP_SIGNAL, (union sigval){ 0 });
	(void)kill(supervisor, SIGCONT);
}
