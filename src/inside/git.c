/*
 * sjail-git runs inside the jail, in front of git. It is no wall: it refuses, before git has
 * changed anything, the usual commands that a wall would stop half way. Whatever it cannot tell,
 * git gets.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/strv.h"
#include "base/text.h"
#include "plan/git_guard.h"

#define OUTPUT_MAX (4U << 20)
#define EXIT_REFUSED 128 /* as git's own fatal errors */

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

struct call {
	char *git;
	struct strv front; /* git, and the options before the command */
	const char *command;
	struct strv options, words; /* after the command; the words up to a "--" */
	bool has_paths;
};

static const char *runtime_dir(void)
{
	const char *moved = getenv("SJAIL_RUNTIME");

	return moved && access(INSIDE_DIR, F_OK) < 0 ? moved : INSIDE_DIR;
}

/* The next program called @name on PATH, or NULL. */
static char *find_program(const char *name)
{
	auto_strv struct strv dirs = { 0 };
	struct stat self = { 0 }, st;

	(void)stat("/proc/self/exe", &self);
	strv_split(&dirs, getenv("PATH") ?: "/usr/bin", ":");
	strv_each(dir, &dirs) {
		auto_free char *path = path_join(*dir, name);

		if (stat(path, &st) == 0 && S_ISREG(st.st_mode) && access(path, X_OK) == 0 &&
		    (st.st_dev != self.st_dev || st.st_ino != self.st_ino))
			return take_ptr(&path);
	}
	return NULL;
}

static void parse(struct call *call, char **argv)
{
	strv_push(&call->front, call->git);
	for (argv++; *argv && **argv == '-'; argv++) {
		strv_push(&call->front, *argv);
		if (argv[1] && text_matches(*argv, LIST("-[Cc]", "--git-dir", "--work-tree")))
			strv_push(&call->front, *++argv);
	}
	call->command = *argv ? *argv++ : "";
	for (; *argv && !streq(*argv, "--"); argv++) {
		bool option = **argv == '-' && (*argv)[1];

		strv_push(option ? &call->options : &call->words, *argv);
		if (argv[1] && text_matches(*argv, LIST("-[sX]", "--strategy")) &&
		    text_matches(call->command, LIST("merge", "rebase", "pull")))
			argv++;
		else if (argv[1] && streq(*argv, "-m") && streq(call->command, "merge"))
			strv_push(&call->options, *++argv);
	}
	call->has_paths = *argv && argv[1];
}

static bool has_option(const struct call *call, const char *const *patterns)
{
	strv_each(option, &call->options)
		if (text_matches(*option, patterns))
			return true;
	return false;
}

static const char *word(const struct call *call, size_t index)
{
	return index < call->words.n ? call->words.v[index] : NULL;
}

/* The first line that git prints for @words and @more, or NULL if it fails or prints none. */
static char *ask(const struct call *call, const char *const *words, const struct strv *more)
{
	auto_free char *cwd = getcwd(NULL, 0);
	auto_strv struct strv argv = { 0 };
	auto_strv struct strv env = { 0 };
	auto_buf struct buf out = { 0 };
	struct err ignored;

	strv_extend(&argv, call->front.v);
	strv_extend(&argv, (char *const *)words);
	strv_extend(&argv, more ? more->v : NULL);
	strv_extend(&env, environ);
	env_set(&env, "GIT_TERMINAL_PROMPT", "0");
	if (spawn_capture(&(struct spawn){ call->git, argv.v, env.v, cwd, .new_session = true },
			  &out, OUTPUT_MAX, -1, &ignored) != 0 ||
	    !strcspn(buf_str(&out), "\n"))
		return NULL;
	return xstrndup(out.data, strcspn(out.data, "\n"));
}

static char *ask_commit(const struct call *call, const char *name)
{
	auto_free char *commit = xasprintf("%s^{commit}", streq(name, "-") ? "@{-1}" : name);

	return ask(call, LIST("rev-parse", "-q", "--verify", commit), NULL);
}

/* The remote branch from which checkout and switch would make a branch called @name. */
static char *ask_guess(const struct call *call, const char *name)
{
	auto_free char *local = ask_commit(call, name);
	auto_free char *pattern = xasprintf("refs/remotes/*/%s", name);

	return local ? NULL : ask(call, LIST("for-each-ref", "--format=%(refname)", pattern), NULL);
}

static bool sets_tracking(const struct call *call)
{
	auto_free char *ref = NULL;

	if (!call->words.n || call->has_paths || has_option(call, LIST("--no-track", "--detach")))
		return false;
	if (has_option(call, LIST("-t", "--track*")))
		return true;
	if (streq(call->command, "branch") ? call->options.n : !has_option(call, LIST("-*[bBcC]")))
		return !streq(call->command, "branch") && (ref = ask_guess(call, word(call, 0)));
	if (call->words.n == 2)
		ref = ask(call, LIST("rev-parse", "--symbolic-full-name", word(call, 1)), NULL);
	return ref && starts_with(ref, "refs/remotes/");
}

static bool writes_config(const struct call *call)
{
	const char *command = call->command, *first = word(call, 0) ?: "";

	if (streq(command, "config"))
		return !has_option(call, LIST("--global", "--system", "--file*", "-f", "--get*")) &&
		       !streq(first, "get") &&
		       (call->words.n > 1 || has_option(call, LIST("--unset*", "--re*-section")));
	if (streq(command, "remote"))
		return text_matches(first, LIST("add", "re*", "rm", "set-url", "set-branches"));
	if (streq(command, "push"))
		return has_option(call, LIST("-u", "-[fq]u", "-u[fq]", "--set-upstream"));
	if (streq(command, "submodule"))
		return text_matches(first, LIST("add", "init", "deinit", "sync", "set-url")) ||
		       has_option(call, LIST("--init"));
	if (streq(command, "sparse-checkout"))
		return text_matches(first, LIST("init", "set", "disable"));
	if (streq(command, "branch") &&
	    has_option(call, LIST("-[umM]", "--move", "--*set-upstream*")))
		return true;
	return text_matches(command, LIST("branch", "checkout", "switch")) && sets_tracking(call);
}

static int check_config(const struct call *call, struct err *err)
{
	auto_free char *dir = NULL;
	auto_free char *common = NULL;
	auto_free char *config = NULL;

	if (!writes_config(call) ||
	    !(dir = ask(call, LIST("rev-parse", "--absolute-git-dir"), NULL)))
		return 0;
	common = path_join(dir, "commondir");
	config = path_join(dir, access(common, F_OK) == 0 ? "../../config" : "config");
	if (access(config, W_OK) == 0 || errno != EROFS)
		return 0;
	str_replace(&config, path_clean(config));
	err_set(err, "sjail: this would write %s, which is read-only in this jail", config);
	return err_remedy(err, "run it outside the jail; push works without -u, and a new branch "
			       "with --no-track");
}

/* What a pull would merge. It is fetched here, but no ref moves. */
static char *ask_pulled(const struct call *call)
{
	auto_free char *head = ask(call, LIST("symbolic-ref", "-q", "HEAD"), NULL);
	auto_strv struct strv source = { 0 };
	auto_free char *upstream = NULL;

	if (has_option(call, LIST("--de*", "--shallow*", "--unshallow", "--dry-run", "--all")))
		return NULL;
	if (head && call->words.n < 2)
		upstream = ask(call,
			       LIST("for-each-ref",
				    "--format=%(upstream:remotename) %(upstream:remoteref)", head),
			       NULL);
	strv_split(&source, upstream, " ");
	if (call->words.n == 2 && !strchr(word(call, 1), ':'))
		strv_extend(&source, call->words.v);
	if (source.n != 2)
		return NULL;
	free(ask(call, LIST("fetch", "-q", "--refmap=", "--no-tags", "--no-recurse-submodules"),
		 &source));
	return ask_commit(call, "FETCH_HEAD");
}

/* The commit whose files the command would bring into the working tree, or NULL. */
static char *ask_target(const struct call *call)
{
	const char *command = call->command;
	size_t named = has_option(call, LIST("-[bBcC]", "-q[bBcC]"));
	char *commit;

	if (call->has_paths || has_option(call, LIST("--abort", "--continue", "--skip", "--quit",
						     "--orphan", "--help")))
		return NULL;
	if (streq(command, "pull"))
		return ask_pulled(call);
	if (text_matches(command, LIST("merge", "rebase")))
		return ask_commit(call, word(call, 0) ?: "@{upstream}");
	if (streq(command, "reset") && !has_option(call, LIST("--hard", "--merge", "--keep")))
		return NULL;
	if (!text_matches(command, LIST("checkout", "switch", "reset", "cherry-pick", "revert")) ||
	    call->words.n != named + 1)
		return NULL;
	commit = ask_commit(call, word(call, named));
	return commit ? commit : ask_guess(call, word(call, named));
}

/* Pathspecs for what is walled in the checkout @top, and has no copy that the jail can write. */
static void list_walled(const char *top, struct strv *specs)
{
	auto_free char *file = path_join(runtime_dir(), GIT_GUARD_FILE);
	auto_strv struct strv paths = { 0 };
	auto_buf struct buf list = { 0 };

	(void)file_read(AT_FDCWD, file, &list, OUTPUT_MAX);
	strv_split_nul(&paths, buf_str(&list), list.len);
	strv_push(specs, "--");
	strv_each(path, &paths)
		if (path_within(*path, top) && !streq(*path, top) && access(*path, W_OK) < 0)
			strv_pushf(specs, ":(top,literal)%s", *path + strlen(top) + 1);
}

static int check_files(const struct call *call, struct err *err)
{
	auto_free char *target = ask_target(call);
	auto_free char *top = target ? ask(call, LIST("rev-parse", "--show-toplevel"), NULL) : NULL;
	auto_strv struct strv specs = { 0 };
	auto_free char *range = NULL;
	auto_free char *name = NULL;

	if (!top)
		return 0;
	list_walled(top, &specs);
	if (specs.n == 1)
		return 0;
	if (text_matches(call->command, LIST("cherry-pick", "revert")))
		range = xasprintf("%s^..%s", target, target);
	else
		range = xasprintf("HEAD..%s", target);
	name = ask(call, LIST("diff", "--name-only", "--no-renames", range), &specs);
	/* A merge leaves alone what only this side has changed; a rebase writes it again. */
	if (name && text_matches(call->command, LIST("merge", "pull")) &&
	    !has_option(call, LIST("-r", "--rebase*"))) {
		str_replace(&range, xasprintf("HEAD...%s", target));
		str_replace(&name,
			    ask(call, LIST("diff", "--name-only", "--no-renames", range), &specs));
	}
	if (!name)
		return 0;
	err_set(err, "sjail: this would change %s, which is protected: tools outside obey it",
		name);
	return err_remedy(err, "run this command outside the jail, or list the path under "
			       "filesystem.unprotect in the user's config");
}

/* Git would only say that the shell found no such command. */
static int check_lfs(const struct call *call, struct err *err)
{
	auto_free char *program = NULL;
	auto_free char *filter = NULL;
	auto_free char *file = NULL;

	if (!text_matches(call->command, LIST("add", "commit")) ||
	    (program = find_program("git-lfs")) ||
	    !(filter = ask(call, LIST("config", "filter.lfs.clean"), NULL)) ||
	    !starts_with(filter, "git-lfs "))
		return 0;
	file = ask(call,
		   LIST("ls-files", "--modified", "--others", "--exclude-standard",
			":(top,attr:filter=lfs)"),
		   NULL);
	if (!file)
		return 0;
	err_set(err, "sjail: %s needs git-lfs, which is not in the jail", file);
	return err_remedy(err, "start sjail with git-lfs on PATH, as after `module load git-lfs`");
}

int main(int argc, char **argv)
{
	static struct call call;
	struct err err = { 0 };

	call.git = argc > 0 ? find_program("git") : NULL;
	if (!call.git) {
		err_set(&err, "command not found");
		err_report(STDERR_FILENO, "git", &err);
		return EXIT_NOT_FOUND;
	}
	parse(&call, argv);
	if (check_config(&call, &err) < 0 || check_files(&call, &err) < 0 ||
	    check_lfs(&call, &err) < 0) {
		err_report(STDERR_FILENO, "git", &err);
		return EXIT_REFUSED;
	}
	/* Git may look for its other parts from its own name. */
	argv[0] = call.git;
	execv(call.git, argv);
	err_errno(&err, "cannot run %s", call.git);
	err_report(STDERR_FILENO, "git", &err);
	return EXIT_CANNOT_RUN;
}
