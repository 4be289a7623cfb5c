/*
 * sjail-unwrap PROGRAM ARGV0 [ARG]...: runs outside, between a site's wrapper and the client that
 * it called. It trusts the wrapper. The jail's text arrives inert, and is restored within its own
 * word or variable, where no shell will read it again.
 */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/strv.h"
#include "base/text.h"
#include "chaperon/wrapper/contract.h"
#include "chaperon/wrapper/exec_once.h"
#include "chaperon/wrapper/inert.h"

static bool is_pipe(int fd, const char *inode)
{
	unsigned long long number;
	struct stat st;

	return text_to_uint(inode, ~0ULL, &number) && fstat(fd, &st) == 0 && S_ISFIFO(st.st_mode) &&
	       st.st_ino == number;
}

/* A wrapper that reads the client's output, to filter it say, must go on getting it. */
static int separate_answer(char *const *fields, struct err *err)
{
	const char *mark = fields[UNWRAP_MARK];

	if (!is_pipe(UNWRAP_ANSWER_FD, fields[UNWRAP_ANSWER_INODE]) ||
	    !is_pipe(STDOUT_FILENO, fields[UNWRAP_STDOUT_INODE]))
		return 0;
	if (fd_write_all(STDOUT_FILENO, mark, strlen(mark)) < 0 ||
	    dup2(UNWRAP_ANSWER_FD, STDOUT_FILENO) < 0)
		return err_errno(err, "cannot redirect the output of %s", fields[UNWRAP_CLIENT]);
	return 0;
}

/* A job must not inherit the library, but keeps what the wrapper itself preloads. */
static void restore_env(struct strv *env)
{
	auto_strv struct strv libraries = { 0 };
	const char *preload = getenv("LD_PRELOAD");
	auto_free char *list = NULL;

	strv_extend(env, environ);
	strv_each(entry, env)
		if (!starts_with(*entry, "SJAIL_"))
			inert_decode(*entry);
	env_unset(env, UNWRAP_VARIABLE);
	env_unset(env, "LD_PRELOAD");
	strv_split(&libraries, preload ? preload : "", ": ");
	for (size_t i = libraries.n; i-- > 0;)
		if (streq(libraries.v[i], UNWRAP_LIBRARY_PATH))
			strv_remove(&libraries, i);
	list = strv_join(&libraries, ":");
	if (libraries.n)
		env_set(env, "LD_PRELOAD", list);
}

static bool may_spawn(const char *type)
{
	static const char *const harmless[] = { MPI_TYPES_WITHOUT_SPAWN, NULL };

	return type && !text_matches(type, harmless);
}

/* The wrapper may have chosen PMI2 where the user did not. */
static bool chooses_pmi2(const struct strv *argv, const struct strv *env)
{
	bool found = false, given = false;

	strv_each(word, argv) {
		const char *type = streq(*word, "--mpi")	? word[1] :
				   starts_with(*word, "--mpi=") ? strchr(*word, '=') + 1 :
								  NULL;

		given |= type != NULL;
		found |= may_spawn(type);
	}
	return given ? found : may_spawn(env_get(env->v, "SLURM_MPI_TYPE"));
}

static int unwrap(int argc, char **words, struct err *err)
{
	auto_strv struct strv fields = { 0 }, argv = { 0 }, env = { 0 };
	const char *contract = getenv(UNWRAP_VARIABLE), *client;

	strv_split(&fields, contract ? contract : "", ":");
	if (argc < 3 || fields.n != UNWRAP_FIELD_COUNT)
		return err_set(err, "this program is started by sjail");
	client = fields.v[UNWRAP_CLIENT];
	for (char **word = words + 2; *word; word++)
		if (!streq(*word, UNWRAP_GUARD))
			strv_push(&argv, *word);
	strv_each(word, &argv)
		inert_decode(*word);
	restore_env(&env);
	/* The program may be "squeue.real"; or another client, of which the wrapper asks something.
	 */
	if (strstr(path_base(words[1]), client) && separate_answer(fields.v, err) < 0)
		return -1;
	/* These hold an allocation, which must not outlast a wrapper that did not exec them. */
	if (streq(client, "srun") || streq(client, "salloc"))
		prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (streq(fields.v[UNWRAP_FORBID_EXEC], "1") ||
	    (streq(client, "srun") && chooses_pmi2(&argv, &env)))
		return exec_once(words[1], strv_array(&argv), strv_array(&env), err);
	execve(words[1], strv_array(&argv), strv_array(&env));
	return err_errno(err, "cannot run %s", words[1]);
}

int main(int argc, char **argv)
{
	struct err err = { 0 };

	unwrap(argc, argv, &err);
	err_report(STDERR_FILENO, "sjail-unwrap", &err);
	return EXIT_SJAIL;
}
