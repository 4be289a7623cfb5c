#include "jail/backend/verify.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/mem.h"
#include "jail/backend/ruleset.h"
#include "jail/init.h"
#include "jail/message.h"

enum check_kind {
	CHECK_READ_ONLY,
	CHECK_WRITABLE,
	CHECK_COVERED,
	CHECK_NAMESPACE,
	CHECK_SET_MODE,
	CHECK_SET_SCOPE,
};

static void add_check(struct buf *checks, enum check_kind kind, const char *path, uint64_t first,
		      uint64_t second)
{
	wire_put_int(checks, kind);
	wire_put_str(checks, path);
	wire_put_int(checks, (int64_t)first);
	wire_put_int(checks, (int64_t)second);
}

void verify_shown(struct buf *checks, const char *path, dev_t device, ino_t inode, bool writable)
{
	add_check(checks, writable ? CHECK_WRITABLE : CHECK_READ_ONLY, path, device, inode);
}

void verify_covered(struct buf *checks, const char *path)
{
	struct stat st;

	if (stat(path, &st) == 0)
		add_check(checks, CHECK_COVERED, path, st.st_dev, st.st_ino);
}

void verify_set_mode(struct buf *checks, const char *path, mode_t mode)
{
	add_check(checks, CHECK_SET_MODE, path, mode, 0);
}

/* The fence does not see where datagrams go. One Landlock domain for all tasks keeps them in. */
static void close_abstract_sockets(struct buf *checks, struct jail *jail)
{
	if (ruleset_abi() >= LANDLOCK_ABI_SCOPES)
		add_check(checks, CHECK_SET_SCOPE, "/", 0, 0);
	else
		jail->filter.no_unix_datagrams = true;
}

int verify_send(struct jail *jail, struct buf *checks, struct err *err)
{
	static const char *const namespaces[] = { "mnt", "pid", "ipc", "net" };
	const struct plan *plan = jail->spec->plan;
	const char *const secret[] = { jail->spec->policy->state_dir, jail->spec->policy->real_home,
				       "/run/munge" };
	bool own_network = jail->network == NETWORK_OWN;
	auto_buf struct buf body = { 0 };

	wire_put_int(&body, plan->proxy && own_network);
	for (size_t i = 0; i < ARRAY_LEN(namespaces) - !own_network; i++) {
		auto_free char *path = xasprintf("/proc/self/ns/%s", namespaces[i]);
		struct stat st;

		if (stat(path, &st) < 0)
			return err_errno(err, "cannot examine %s", path);
		add_check(&body, CHECK_NAMESPACE, path, st.st_dev, st.st_ino);
	}
	for (size_t i = 0; i < ARRAY_LEN(secret); i++)
		if (!plan_shows_host(plan_covering(plan, secret[i])))
			verify_covered(&body, secret[i]);
	if (jail->network == NETWORK_FENCED)
		close_abstract_sockets(&body, jail);
	buf_add(&body, buf_str(checks), checks->len);
	/* If the program has failed already, the wait for init will say why. */
	(void)wire_send(jail->control, MESSAGE_SETUP, &body, NULL, 0);
	return 0;
}

static int run_check(struct frame *frame, struct err *err)
{
	int64_t kind = frame_int(frame);
	auto_free char *path = frame_str(frame);
	uint64_t first = (uint64_t)frame_int(frame), second = (uint64_t)frame_int(frame);
	struct statvfs mount;
	struct stat st;
	bool exists = stat(path, &st) == 0;
	bool same = exists && st.st_dev == first && st.st_ino == second;

	if (frame->broken)
		return err_set(err, "the list of checks is malformed");
	if (kind == CHECK_SET_MODE)
		return chmod(path, (mode_t)first) < 0 ? err_errno(err, "cannot set up %s", path) :
							0;
	if (kind == CHECK_SET_SCOPE)
		return ruleset_scope_sockets() < 0 ? err_errno(err, "cannot use Landlock") : 0;
	if (kind == CHECK_NAMESPACE)
		return exists && !same ? 0 : err_set(err, "%s is still the host's", path);
	if (kind == CHECK_COVERED)
		return same ? err_set(err, "the host's %s is still in sight", path) : 0;
	if (!same)
		return err_set(err, "%s is not what the plan puts there", path);
	if (kind == CHECK_READ_ONLY && (statvfs(path, &mount) < 0 || !(mount.f_flag & ST_RDONLY)))
		return err_set(err, "%s is not read-only", path);
	return 0;
}

static int verify(struct init_spec *spec, struct err *err)
{
	auto_frame struct frame frame = { 0 };

	if (message_expect(spec->control, MESSAGE_SETUP, &frame, err) < 0)
		return -1;
	spec->proxy = frame_int(&frame);
	while (!frame_done(&frame))
		if (run_check(&frame, err) < 0) {
			err_prefix(err, "it did not confine the jail");
			return err_remedy(err, "use another backend, and tell your administrator");
		}
	return 0;
}

int verify_and_serve(void)
{
	struct init_spec spec = { .control = VERIFY_CONTROL_FD, .terminal = -1 };
	struct err err = { 0 };

	if (verify(&spec, &err) == 0)
		init_run(&spec, &err);
	message_send_error(spec.control, MESSAGE_UNAVAILABLE, &err);
	return EXIT_SJAIL;
}
