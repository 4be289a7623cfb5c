#include "cli/nested.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/text.h"
#include "jail/init/tighten.h"
#include "jail/relocation.h"
#include "plan/view.h"

#define VIEW_MAX (16U << 20)

/*
 * A variable that leaked out of a jail must not turn the next one off. So the directory that it
 * names counts only if the kernel refuses us a write that its owner and mode would allow.
 */
static int open_relocated(void)
{
	const char *path = getenv(RUNTIME_VARIABLE);
	auto_fd int dir = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
	auto_fd int probe = -1;
	struct stat st;

	if (dir < 0 || fstat(dir, &st) < 0 || st.st_uid != getuid() ||
	    (st.st_mode & S_IRWXU) != S_IRWXU)
		return -1;
	probe = openat(dir, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
	return probe < 0 && (errno == EACCES || errno == EROFS) ? take_fd(&dir) : -1;
}

struct json_object *inside_view(void)
{
	auto_buf struct buf text = { 0 };
	auto_fd int relocated = -1;
	struct err ignored;

	if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1 ||
	    prctl(PR_GET_SECCOMP, 0, 0, 0, 0) != SECCOMP_MODE_FILTER)
		return NULL;
	if (file_read(AT_FDCWD, INSIDE_DIR "/" VIEW_FILE, &text, VIEW_MAX) < 0) {
		relocated = open_relocated();
		if (relocated < 0 || file_read(relocated, VIEW_FILE, &text, VIEW_MAX) < 0)
			return NULL;
	}
	return json_parse(buf_str(&text), text.len, &ignored);
}

const char *inside_access(const char *path)
{
	if (access(path, F_OK) < 0)
		return "absent";
	return access(path, W_OK) == 0 ? "rw" : "ro";
}

static int refuse(const char *flag, const char *value, struct err *err)
{
	err_set(err, "--%s %s cannot take effect: this is a jail already, and its policy holds",
		flag, value);
	if (streq(flag, "ro") || streq(flag, "rw") || streq(flag, "allow")) {
		auto_buf struct buf word = { 0 };

		text_shell_quote(&word, value);
		return err_remedy(err, "ask the user: `sjail --request %s%s --reason TEXT`",
				  buf_str(&word), streq(flag, "rw") ? " --write" : "");
	}
	return err_remedy(err, "leave that out, or ask the user to start sjail outside with it");
}

/* A flag for paths is fine where it asks for what is so anyway. */
static int check_paths(struct json_object *filesystem, const char *flag, const char *wanted,
		       struct err *err)
{
	auto_strv struct strv paths = { 0 };

	json_get_strv(filesystem, flag, &paths);
	strv_each(path, &paths)
		if (!streq(inside_access(*path), wanted))
			return refuse(flag, *path, err);
	return 0;
}

static int check_choice(const char *flag, const char *asked, const char *actual, struct err *err)
{
	return !asked || (actual && streq(asked, actual)) ? 0 : refuse(flag, asked, err);
}

static int check_project(const struct cli *cli, struct err *err)
{
	const char *project = json_get_str(cli->inside, "project");
	auto_free char *asked = NULL;
	auto_free char *actual = NULL;

	if (!cli->request.project)
		return 0;
	asked = realpath(cli->request.project, NULL);
	actual = project ? realpath(project, NULL) : NULL;
	if (!asked || !actual || !streq(asked, actual))
		return refuse("project", cli->request.project, err);
	return chdir(project) < 0 ? err_errno(err, "cannot enter %s", project) : 0;
}

static int check_flags(const struct cli *cli, struct jail_tightening *less, struct err *err)
{
	struct json_object *flags = cli->request.flags;
	struct json_object *filesystem = json_get(flags, "filesystem", json_type_object);
	struct json_object *network = json_get(flags, "network", json_type_object);
	const char *scope = json_get_str(json_get(flags, "slurm", json_type_object), "scope");
	const char *checkpoint =
		json_get_str(json_get(flags, "checkpoint", json_type_object), "mode");
	const char *actual = json_get_str(cli->inside, "network");
	const char *mode = json_get_str(network, "mode");
	auto_strv struct strv hosts = { 0 };

	json_get_strv(network, "allow", &hosts);
	less->no_network = mode && actual && streq(mode, "none") && !streq(actual, "none");
	if (check_paths(filesystem, "ro", "ro", err) < 0 ||
	    check_paths(filesystem, "rw", "rw", err) < 0 ||
	    check_paths(filesystem, "hide", "absent", err) < 0 ||
	    check_choice("home", json_get_str(filesystem, "home"),
			 json_get_str(cli->inside, "home"), err) < 0 ||
	    (!less->no_network && check_choice("net", mode, actual, err) < 0) ||
	    check_choice("allow", hosts.n ? hosts.v[0] : NULL, NULL, err) < 0 ||
	    check_choice("scope", scope, NULL, err) < 0 ||
	    check_choice("backend", json_get_str(flags, "backend"), "auto", err) < 0 ||
	    check_choice("checkpoint", checkpoint, "never", err) < 0 ||
	    check_choice("profile", cli->request.profile, NULL, err) < 0 ||
	    check_choice("config", cli->request.config, NULL, err) < 0)
		return -1;
	return check_project(cli, err);
}

static void set_variables(struct json_object *flags)
{
	struct json_object *env = json_get(flags, "env", json_type_object);
	struct json_object *set = json_get(env, "set", json_type_object);

	if (!set)
		return;
	json_object_object_foreach(set, name, value)
		setenv(name, json_object_get_string(value), 1);
}

int inside_command(const struct cli *cli, struct err *err)
{
	static const char note[] = "sjail: this is a jail already; its policy holds\n";
	struct jail_tightening less = { 0 };
	char *shell[] = { getenv("SHELL") ? getenv("SHELL") : "/bin/sh", NULL };
	char *const *argv = cli->command[0] ? cli->command : shell;

	if (check_flags(cli, &less, err) < 0 || (less.no_network && jail_tighten(&less, err) < 0))
		return -1;
	set_variables(cli->request.flags);
	if (!cli->quiet)
		(void)fd_write_all(STDERR_FILENO, note, strlen(note));
	execvp(argv[0], argv);
	err_errno(err, "cannot run %s", argv[0]);
	err->status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	return -1;
}
