/*
 * Runs outside. A site's wrapper is trusted to mean well, but not to quote its arguments or to keep
 * quiet: it gets the jail's text only in inert form, and a number that it prints proves nothing.
 */
#include "chaperon/call/wrap.h"

#include <sys/stat.h>

#include "base/mem.h"
#include "base/text.h"
#include "chaperon/slurm/jobs.h"
#include "chaperon/wrapper/contract.h"
#include "chaperon/wrapper/inert.h"

#define DIGITS "0123456789"
#define SBATCH_SENTENCE "Submitted batch job "

static unsigned long long inode_of(int fd)
{
	struct stat st;

	return fstat(fd, &st) == 0 ? st.st_ino : 0;
}

static bool encode_words(const struct strv *words, struct strv *argv)
{
	bool changed = false;

	strv_each(word, words) {
		strv_take(argv, inert_encode(*word));
		changed |= !streq(*word, argv->v[argv->n - 1]);
	}
	return changed;
}

/* The ticket is inert as it is, and an empty variable is how a flag is given. */
static bool encode_variables(const struct strv *variables, struct strv *env)
{
	bool changed = false;

	/* sjail-unwrap cannot tell the call's variables from the others, and decodes them all. */
	strv_each(entry, env)
		if (!starts_with(*entry, "SJAIL_"))
			str_replace(entry, inert_protect(*entry));
	strv_each(entry, variables) {
		auto_free char *encoded = NULL;

		if (starts_with(*entry, "SJAIL_") || !strchr(*entry, '=')[1])
			continue;
		encoded = inert_encode(*entry);
		changed |= !streq(*entry, encoded);
		env_put(env, encoded);
	}
	return changed;
}

void wrap_call(const struct client_call *call, const struct wrap_pipes *pipes, struct strv *argv,
	       struct strv *env)
{
	auto_strv struct strv words = { 0 };
	bool changed = encode_words(&call->args, &words);

	changed |= encode_variables(&call->env, env);
	/* Any srun may turn out to use PMI2, and must not run without sjail-unwrap's filter. */
	if (changed || streq(call->name, "srun"))
		strv_push(argv, UNWRAP_GUARD);
	strv_extend(argv, words.v);
	env_set(env, "LD_PRELOAD", UNWRAP_LIBRARY_PATH);
	env_setf(env, UNWRAP_VARIABLE, "%s:%d:%s:%llu:%llu", call->name,
		 call->extras && call->extras->forbid_exec, pipes->mark ? pipes->mark : "-",
		 pipes->mark ? inode_of(pipes->shared) : 0,
		 pipes->mark ? inode_of(pipes->answer) : 0);
}

static bool is_job_of(const struct policy *policy, const char *entry, const char *id)
{
	auto_jobs struct jobs jobs = { 0 };
	unsigned long long number;
	struct err ignored;

	if (!text_to_uint(id, NO_VAL - 1, &number) || !number ||
	    jobs_load(&jobs, policy, NULL, (uint32_t)number, &ignored) < 0)
		return false;
	for (size_t i = 0; i < jobs.n; i++)
		if (jobs.v[i]->work_dir && streq(jobs.v[i]->work_dir, entry))
			return true;
	return false;
}

/* sbatch says "Submitted batch job 7 on cluster a", or "7;a" with --parsable. */
static bool names_other_cluster(const struct policy *policy, const char *rest)
{
	rules_each(cluster, &policy->slurm.clusters) {
		auto_free char *plain = xasprintf(" on cluster %s", cluster->value);

		if (streq(rest, plain) || (rest[0] == ';' && streq(rest + 1, cluster->value)))
			return true;
	}
	return false;
}

/*
 * A wrapper may reword sbatch's line, and a plugin may print lines of its own. So Slurm is asked
 * about each number, except in the very sentence of an sbatch that has no wrapper.
 */
static char *find_in_line(const struct policy *policy, const char *entry, const char *line,
			  bool wrapped)
{
	bool sbatch_said = !wrapped && starts_with(line, SBATCH_SENTENCE);

	while (*(line += strcspn(line, DIGITS))) {
		auto_free char *id = xstrndup(line, strspn(line, DIGITS));

		line += strlen(id);
		if (sbatch_said || names_other_cluster(policy, line) ||
		    is_job_of(policy, entry, id))
			return take_ptr(&id);
	}
	return NULL;
}

char *wrap_find_job_id(const struct request *request, const char *entry, const struct buf *output,
		       size_t *read)
{
	const char *text = buf_str(output);
	char *id = NULL;

	for (const char *end; !id && (end = memchr(text + *read, '\n', output->len - *read));) {
		auto_free char *line = xstrndup(text + *read, (size_t)(end - text) - *read);

		*read = (size_t)(end - text) + 1;
		id = find_in_line(request->policy, entry, line, request->wrapped);
	}
	return id;
}
