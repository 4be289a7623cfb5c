#include "jail/supervisor/lost_mounts.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "jail/backend/additive.h"
#include "jail/backend/backend.h"
#include "jail/backend/nfs_race.h"
#include "jail/backend/stand_in_mount.h"
#include "jail/message.h"
#include "jail/supervisor/mount_watcher.h"
#include "policy/audit.h"

#define FINISH_TIMEOUT_MS 15000

struct lost_mounts {
	const struct jail_spec *spec;
	const struct plan *steps;
	pid_t pid;
	int channel, mountinfo, namespace;
	bool *excused;		 /* shared with the watcher */
	struct buf at_end;	 /* for stderr */
	struct mount_loss fatal; /* recorded last, so that its tasks have the reason in time */
};

struct exposure {
	const char *name; /* in the audit log */
	const char *could, *remedy;
};

static const struct exposure readable = {
	"read", "could read the host's",
	"treat what it holds as seen by the jail, which keeps whatever it opened"
};
static const struct exposure writable = {
	"write", "could change",
	"check it before you use it outside; the jail keeps whatever it opened"
};
static const struct exposure missing = { "none", "lost its view of",
					 "if a program in the jail misses it, start that again" };

static const struct exposure *exposure_of(const struct plan *steps, const struct plan_mount *step)
{
	const struct plan_mount *holder = step_holder(steps, step);

	if (!plan_shows_host(holder))
		return &missing;
	if (!plan_shows_host(step))
		return &readable;
	return holder->flags & MOUNT_WRITABLE ? &writable : &missing;
}

static struct lost_mounts *lost_new(const struct jail_spec *spec, const struct plan *steps)
{
	struct lost_mounts *lost = xcalloc(1, sizeof(*lost));

	*lost = (struct lost_mounts){
		.spec = spec, .steps = steps, .channel = -1, .mountinfo = -1, .namespace = -1
	};
	lost->excused = mmap(NULL, steps->mount_count + 1, PROT_READ | PROT_WRITE,
			     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (lost->excused == MAP_FAILED)
		abort();
	return lost;
}

static void lost_free(struct lost_mounts *lost)
{
	if (lost->pid > 0) {
		kill(lost->pid, SIGKILL);
		(void)spawn_wait(lost->pid);
	}
	fd_release(&lost->channel);
	fd_release(&lost->mountinfo);
	fd_release(&lost->namespace);
	munmap(lost->excused, lost->steps->mount_count + 1);
	buf_free(&lost->at_end);
	free(lost);
}

static int start_watcher(struct lost_mounts *lost, const struct jail *jail)
{
	struct mount_watch watch = {
		.restore = { lost->steps, lost->spec->policy, jail->lost->namespace, NULL },
		.mountinfo = lost->mountinfo,
		.control = jail->control,
		.in_job = jail->spec->in_job,
		.in_place = !jail->backend->own_root,
		.added = lost != jail->lost,
		.excused = lost->excused,
	};

	lost->pid = mount_table_read(&watch.table, watch.mountinfo) < 0 ?
			    -1 :
			    spawn_fork(&lost->channel);
	if (lost->pid == 0)
		mount_watcher_run(&watch, lost->channel);
	mount_table_free(&watch.table);
	return lost->pid < 0 ? -1 : 0;
}

int lost_mounts_start(struct jail *jail, struct err *err)
{
	auto_frame struct frame frame = { 0 };
	struct lost_mounts *lost;

	if (!jail->backend->mounts)
		return 0;
	lost = jail->lost =
		lost_new(jail->spec, jail->backend->own_root ? &jail->built : jail->spec->plan);
	(void)wire_send(jail->control, MESSAGE_MOUNTS, NULL, NULL, 0);
	if (message_expect(jail->control, MESSAGE_MOUNTS, &frame, err) < 0 ||
	    nfs_race_check(lost->steps, jail->spec->policy, err) < 0)
		return -1;
	if (frame.fd_count != 3)
		return err_set(err, "the jail's init did not hand over its mounts");
	lost->mountinfo = take_fd(&frame.fds[0]);
	lost->namespace = take_fd(&frame.fds[1]);
	jail->root = take_fd(&frame.fds[2]);
	if (jail->backend->late_copies)
		stand_in_mount_late(
			(struct restore){ lost->steps, jail->spec->policy, lost->namespace, NULL },
			lost->mountinfo);
	return start_watcher(lost, jail) < 0 ? err_errno(err, "cannot watch the jail's mounts") : 0;
}

struct lost_mounts *lost_mounts_watch_more(const struct jail *jail, const struct plan *steps)
{
	struct lost_mounts *lost = lost_new(jail->spec, steps);

	/* An open table has one position, and tells of each change once. */
	lost->mountinfo = open(fd_name(jail->lost->mountinfo).text, O_RDONLY | O_CLOEXEC);
	if (lost->mountinfo < 0 || start_watcher(lost, jail) < 0) {
		struct err err;

		err_errno(&err, "cannot watch %s, so the jail was ended", steps->mounts->dest);
		err_report(STDERR_FILENO, "sjail", &err);
		(void)shutdown(jail->control, SHUT_RDWR);
	}
	return lost;
}

void lost_mounts_excuse(const struct lost_mounts *lost, const char *path, bool excused)
{
	for (size_t i = 0; i < lost->steps->mount_count; i++)
		if (path_within(lost->steps->mounts[i].dest, path))
			lost->excused[i] = excused;
}

bool lost_mounts_excused(const struct lost_mounts *lost, const char *path)
{
	const struct plan_mount *step = lost ? plan_mount_at(lost->steps, path) : NULL;

	return step && lost->excused[step - lost->steps->mounts];
}

void lost_mounts_cancel(struct lost_mounts *lost)
{
	if (lost)
		lost_free(lost);
}

int lost_mounts_namespace(const struct jail *jail)
{
	return jail->lost ? jail->lost->namespace : -1;
}

int lost_mounts_table(const struct jail *jail)
{
	return jail->lost ? jail->lost->mountinfo : -1;
}

static void record(const struct lost_mounts *lost, const struct mount_loss *loss)
{
	const struct plan_mount *step = &lost->steps->mounts[loss->step];
	auto_json struct json_object *fields = json_object_new_object();
	struct err ignored;

	json_add_text(fields, "path", step->dest);
	json_add_str(fields, "exposed", exposure_of(lost->steps, step)->name);
	json_add_int(fields, "times", loss->times);
	json_add_int(fields, "milliseconds", loss->ms);
	json_add_str(fields, "result", loss->fatal || loss->too_late ? "ended" : "restored");
	json_add_text(fields, "job", env_get(lost->spec->helper_env, "SLURM_JOB_ID"));
	(void)audit_write_anyway(lost->spec->policy, "mount-lost", fields, &ignored);
}

static void describe(const struct lost_mounts *lost, const struct mount_loss *loss, struct err *err)
{
	const struct plan_mount *step = &lost->steps->mounts[loss->step];
	const struct exposure *exposure = exposure_of(lost->steps, step);
	auto_buf struct buf text = { 0 };

	buf_addf(&text, "the jail %s %s for about %lld ms: its mount was lost", exposure->could,
		 step->dest, loss->ms);
	if (loss->times > 1)
		buf_addf(&text, " %u times", loss->times);
	if (loss->fatal)
		err_set(err, "%s and cannot be restored (%s), so the jail was ended", text.data,
			loss->err.cause);
	else if (loss->too_late)
		err_set(err, "%s as the jail ended", text.data);
	else
		err_set(err, "%s, as by a rename outside or a fault of NFS, and is restored",
			text.data);
	err_remedy(err, "%s",
		   loss->fatal && exposure == &missing ? "start it again" : exposure->remedy);
}

static void add_warning(struct buf *out, const struct err *err, const char *newline)
{
	buf_add_str(out, "sjail: warning: ");
	text_escape(out, err->cause);
	buf_addf(out, "%s  fix: %s%s", newline, err->remedy, newline);
}

static void tell(struct lost_mounts *lost, int task, const struct err *warning)
{
	bool on_terminal = task < 0 && isatty(STDERR_FILENO);
	auto_buf struct buf text = { 0 };

	/* The terminal may be raw, and the jail can draw over these lines: they come again. */
	add_warning(&text, warning, on_terminal ? "\r\n" : "\n");
	if (on_terminal)
		add_warning(&lost->at_end, warning, "\n");
	if (task < 0)
		(void)fd_write_all(STDERR_FILENO, text.data, text.len);
	else
		(void)wire_send(task, MESSAGE_NOTICE, &text, NULL, 0);
}

static bool receive(const struct lost_mounts *lost, struct mount_loss *loss, struct err *err)
{
	if (fd_read_full(lost->channel, loss, sizeof(*loss)) != sizeof(*loss))
		return false;
	describe(lost, loss, err);
	return true;
}

int lost_mounts_fd(const struct jail *jail)
{
	return jail && jail->lost ? jail->lost->channel : -1;
}

int lost_mounts_serve(const struct jail *jail, int task, struct err *err)
{
	struct mount_loss loss;
	struct err warning;

	if (!receive(jail->lost, &loss, &warning)) {
		err_set(err, "the watcher of the jail's mounts ended, so the jail was ended too");
		return err_remedy(err, "start it again");
	}
	if (loss.fatal) {
		jail->lost->fatal = loss;
		*err = warning;
		return -1;
	}
	record(jail->lost, &loss);
	tell(jail->lost, task, &warning);
	return 0;
}

void lost_mounts_finish(struct jail *jail)
{
	struct lost_mounts *lost = take_ptr(&jail->lost);
	struct mount_loss loss;
	struct err warning;

	if (!lost || lost->pid <= 0) {
		lost_mounts_cancel(lost);
		return;
	}
	if (lost->fatal.times)
		record(lost, &lost->fatal);
	(void)shutdown(lost->channel, SHUT_WR);
	while (fd_wait(lost->channel, POLLIN, FINISH_TIMEOUT_MS) > 0 &&
	       receive(lost, &loss, &warning)) {
		record(lost, &loss);
		add_warning(&lost->at_end, &warning, "\n");
	}
	(void)fd_write_all(STDERR_FILENO, lost->at_end.data, lost->at_end.len);
	lost_free(lost);
}
