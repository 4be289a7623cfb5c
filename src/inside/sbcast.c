/*
 * sjail-sbcast is the jail's sbcast. Slurm's would have slurmd write the file outside the jail, so
 * this one starts itself as a step on each node, and sends the file as that step's input.
 */
#include <fcntl.h>
#include <getopt.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/text.h"
#include "inside/node_step.h"

#define RECEIVE "--sjail-receive"
#define USAGE "Usage: sbcast [-CfFjpstv] SOURCE DEST\n"

enum receive_word {
	DEST = 2,
	FORCE,
	MODE,
	SIZE,
	ATIME,
	MTIME,
	WORD_COUNT
};

struct broadcast {
	const char *job, *source, *dest;
	bool force, preserve, help;
};

static int write_copy(int fd, char **words)
{
	long long left = strtoll(words[SIZE], NULL, 10);
	const struct timespec times[] = { { strtoll(words[ATIME], NULL, 10), 0 },
					  { strtoll(words[MTIME], NULL, 10), 0 } };

	while (left > 0) {
		auto_buf struct buf data = { 0 };
		ssize_t got = buf_read_some(&data, STDIN_FILENO);

		if (got == 0)
			errno = EIO;
		if (got <= 0 || fd_write_all(fd, data.data, data.len) < 0)
			return -1;
		left -= got;
	}
	if (fchmod(fd, (mode_t)strtol(words[MODE], NULL, 8)) < 0)
		return -1;
	return words[MTIME][0] ? futimens(fd, times) : 0;
}

static int receive(char **words, struct err *err)
{
	const char *node = getenv("SLURMD_NODENAME");
	int flags = O_WRONLY | O_CREAT | O_CLOEXEC | (words[FORCE][0] ? O_TRUNC : O_EXCL);
	auto_fd int fd = open(words[DEST], flags, 0700);

	if (fd >= 0 && write_copy(fd, words) == 0 && close(take_fd(&fd)) == 0)
		return 0;
	return err_verbatim(err, errno, "sbcast: error: REQUEST_FILE_BCAST(%s): %s",
			    node ? node : "?", strerror(errno));
}

static int parse(struct broadcast *call, int argc, char **argv, struct err *err)
{
	static const struct option options[] = {
		{ "compress", optional_argument, NULL, 'C' },
		{ "fanout", required_argument, NULL, 'F' },
		{ "treewidth", required_argument, NULL, 'F' },
		{ "force", no_argument, NULL, 'f' },
		{ "jobid", required_argument, NULL, 'j' },
		{ "preserve", no_argument, NULL, 'p' },
		{ "size", required_argument, NULL, 's' },
		{ "timeout", required_argument, NULL, 't' },
		{ "verbose", no_argument, NULL, 'v' },
		{ "send-libs", optional_argument, NULL, 'L' },
		{ "exclude", required_argument, NULL, 'x' },
		{ "help", no_argument, NULL, 'h' },
		{ "usage", no_argument, NULL, 'h' },
		{ 0 },
	};
	const char *libraries = getenv("SBCAST_SEND_LIBS");
	int letter;

	while ((letter = getopt_long(argc, argv, "C::fF:j:ps:t:v", options, NULL)) != -1) {
		if (letter == '?')
			return err_verbatim(err, 1, "Try \"sbcast --help\" for more information");
		call->force |= letter == 'f';
		call->preserve |= letter == 'p';
		call->help |= letter == 'h';
		if (letter == 'j')
			call->job = optarg;
		if (letter == 'L')
			libraries = optarg ? optarg : "yes";
	}
	if (call->help)
		return 0;
	if (libraries && !strchr("nN", libraries[0])) {
		err_set(err, "--send-libs is refused: in the sandbox, sbcast copies one file");
		return err_remedy(err, "send each library with an sbcast of its own");
	}
	if (argc - optind != 2)
		return err_verbatim(err, 1,
				    "Need two file names, have %d names\n"
				    "Try \"sbcast --help\" for more information",
				    argc - optind);
	if (!call->job)
		return err_verbatim(err, 1,
				    "sbcast: error: Need a job id to run this command.  "
				    "Run from within a Slurm job or use the --jobid option.");
	if (strpbrk(call->job, ".+_")) {
		err_set(err, "--jobid=%s is refused: in the sandbox, sbcast takes a plain job id",
			call->job);
		return err_remedy(err, "use the JobId that `scontrol show job` prints");
	}
	call->source = argv[optind];
	call->dest = argv[optind + 1];
	return 0;
}

/* The caller frees it. The key tells the answer from the banner of a wrapper. */
static char *count_nodes(const char *job)
{
	auto_free char *which = xasprintf("--jobs=%s", job);
	char *const question[] = { "squeue", "--noheader", which, "--format=nodes=%A=%D", NULL };
	auto_free char *key = xasprintf("nodes=%s=", job);
	auto_buf struct buf answer = { 0 };
	const char *found;

	node_step_ask(question, &answer);
	found = strstr(buf_str(&answer), key);
	return found ? xstrndup(found + strlen(key), strcspn(found + strlen(key), "\n")) : NULL;
}

static int send_file(const struct broadcast *call, struct err *err)
{
	auto_fd int source = open(call->source, O_RDONLY | O_CLOEXEC);
	auto_strv struct strv argv = { 0 };
	auto_strv struct strv env = { 0 };
	auto_free char *nodes = NULL;
	struct stat st;

	if (source < 0 || fstat(source, &st) < 0)
		return err_verbatim(err, 255, "sbcast: error: Can't open `%s`: %s", call->source,
				    strerror(errno));
	if (!S_ISREG(st.st_mode))
		return err_set(err, "%s is not a regular file", call->source);
	nodes = count_nodes(call->job);
	/* The user's own job, which holds this jail, takes steps but answers no query. */
	if (!nodes && streq(call->job, getenv("SLURM_JOB_ID") ?: ""))
		nodes = xstrdup(getenv("SLURM_JOB_NUM_NODES"));
	if (!nodes)
		return err_verbatim(
			err, 1,
			"sbcast: error: Slurm JobId=%s lookup error: Invalid job id specified",
			call->job);
	node_step_env(&env);
	node_step_srun(&argv, call->job, "sbcast", nodes);
	strv_take(&argv, node_step_runtime_path("libexec/sjail-sbcast"));
	strv_push(&argv, RECEIVE);
	strv_pushf(&argv, "%s%s%s", call->dest[0] == '/' ? "" : "./", call->dest,
		   ends_with(call->dest, "/") ? path_base(call->source) : "");
	strv_push(&argv, call->force ? "force" : "");
	strv_pushf(&argv, "%o", st.st_mode & 0777);
	strv_pushf(&argv, "%lld", (long long)st.st_size);
	strv_pushf(&argv, "%lld", (long long)st.st_atime);
	strv_take(&argv, call->preserve ? xasprintf("%lld", (long long)st.st_mtime) : xstrdup(""));
	if (dup2(source, STDIN_FILENO) >= 0)
		execve(argv.v[0], argv.v, strv_array(&env));
	return err_errno(err, "cannot run %s", argv.v[0]);
}

int main(int argc, char **argv)
{
	struct broadcast call = { .job = getenv("SLURM_JOB_ID"),
				  .source = "",
				  .dest = "",
				  .force = getenv("SBCAST_FORCE"),
				  .preserve = getenv("SBCAST_PRESERVE") };
	struct err err = { 0 };

	if (fd_fill_stdio() < 0)
		return 1;
	if (argc == WORD_COUNT && streq(argv[1], RECEIVE)) {
		if (receive(argv, &err) == 0)
			return 0;
	} else if (parse(&call, argc, argv, &err) == 0) {
		if (call.help)
			return fputs(USAGE, stdout) < 0;
		send_file(&call, &err);
	}
	err_report(STDERR_FILENO, "sbcast: sjail", &err);
	return err.status ? err.status : 1;
}
