#include "jail/backend/verify.h"

#include <sys/stat.h>

#include "base/mem.h"
#include "jail/backend/ruleset.h"
#include "jail/message.h"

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

void verify_hidden(struct buf *checks, const char *path)
{
	struct stat st;

	if (stat(path, &st) == 0)
		add_check(checks, CHECK_HIDDEN, path, st.st_dev, st.st_ino);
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
		if (!plan_shows_host(plan_mount_at(plan, secret[i])))
			verify_hidden(&body, secret[i]);
	if (jail->network == NETWORK_FENCED)
		close_abstract_sockets(&body, jail);
	buf_add(&body, buf_str(checks), checks->len);
	/* If the program has failed already, the wait for init will say why. */
	(void)wire_send(jail->control, MESSAGE_SETUP, &body, NULL, 0);
	return 0;
}
