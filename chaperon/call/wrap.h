/* The chaperon's side of a call through a site's wrapper; see contract.h. */
#pragma once

#include "chaperon/call/client.h"

/* The pipes by which a client's output is told from its wrapper's. Unused, @mark is NULL. */
struct wrap_pipes {
	const char *mark; /* written to @shared when the client starts writing to @answer */
	int shared, answer;
};

/* Appends the call's words to @argv, and amends @env, which came from client_env(). */
void wrap_call(const struct client_call *call, const struct wrap_pipes *pipes, struct strv *argv,
	       struct strv *env);

/*
 * Reads what sbatch, or its wrapper, has printed so far, from the offset *@read on. Returns the id
 * of the job whose ledger entry is @entry, which the caller frees; or NULL if it is not there yet.
 */
char *wrap_find_job_id(const struct request *request, const char *entry, const struct buf *output,
		       size_t *read);
