#include "jail/init/checks.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/mem.h"
#include "fence/entry.h"
#include "jail/init/init.h"
#include "jail/message.h"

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
		return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || landlock_scope_sockets() < 0 ?
			       err_errno(err, "cannot use Landlock") :
			       0;
	if (kind == CHECK_NAMESPACE)
		return exists && !same ? 0 : err_set(err, "%s is still the host's", path);
	if (kind == CHECK_HIDDEN)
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
