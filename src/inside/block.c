/* sjail-block stands in for commands that commands.block names. It runs inside the jail. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/strv.h"
#include "base/text.h"
#include "plan/blocked_commands.h"

#define PATTERNS_MAX (1U << 20)

static int refuse(const char *name, const char *pattern)
{
	struct err err;

	if (pattern)
		err_set(&err, "sjail: this command is blocked by the rule \"%s\"", pattern);
	else
		err_set(&err, "sjail: this command is blocked");
	err_remedy(&err, "ask the user to run it outside, or to change commands.block");
	err_report(STDERR_FILENO, name, &err);
	return EXIT_CANNOT_RUN;
}

static const char *runtime_dir(void)
{
	const char *moved = getenv("SJAIL_RUNTIME");

	return moved && access(INSIDE_DIR, F_OK) < 0 ? moved : INSIDE_DIR;
}

/* Runs the next program of this name on PATH. */
static int run_real(const char *name, char **argv)
{
	auto_strv struct strv dirs = { 0 };
	struct stat self, st;
	struct err err;

	if (stat("/proc/self/exe", &self) < 0)
		return refuse(name, NULL);
	strv_split(&dirs, getenv("PATH"), ":");
	strv_each(dir, &dirs) {
		auto_free char *path = path_join(*dir, name);

		if (path_within(*dir, runtime_dir()) || stat(path, &st) < 0 ||
		    !S_ISREG(st.st_mode) || access(path, X_OK) < 0)
			continue;
		if (st.st_dev == self.st_dev && st.st_ino == self.st_ino)
			return refuse(name, NULL);
		/* A program that looks for itself by its name would find this one. */
		argv[0] = path;
		execvp(path, argv);
		err_errno(&err, "cannot run %s", path);
		err_report(STDERR_FILENO, name, &err);
		return EXIT_CANNOT_RUN;
	}
	err_set(&err, "command not found");
	err_report(STDERR_FILENO, name, &err);
	return EXIT_NOT_FOUND;
}

int main(int argc, char **argv)
{
	const char *name = argc > 0 ? path_base(argv[0]) : BLOCK_PROGRAM;
	auto_free char *file = path_join(runtime_dir(), BLOCK_FILE);
	auto_strv struct strv patterns = { 0 };
	auto_buf struct buf list = { 0 };

	if (argc < 1 || file_read(AT_FDCWD, file, &list, PATTERNS_MAX) < 0)
		return refuse(name, NULL);
	strv_split_nul(&patterns, list.data, list.len);
	strv_each(pattern, &patterns)
		if (block_matches(*pattern, argv))
			return refuse(name, *pattern);
	return run_real(name, argv);
}
