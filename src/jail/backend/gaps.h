/* What a backend cannot enforce. Each gap needs consent, under accept_gaps. */
#pragma once

#include <errno.h>

#include "base/buf.h"
#include "policy/policy.h"

/* The errnum of gaps_refuse()'s error, whose remedy needs no administrator. */
#define GAPS_ERRNUM ECANCELED

/* Zeroed to begin with. */
struct gaps {
	struct buf losses, names;
};

bool gap_is_accepted(const struct policy *policy, const char *name);
/* Notes the gap @name, unless it is accepted. @loss completes "the jail could". */
void gaps_note(struct gaps *gaps, const struct policy *policy, const char *name, const char *loss);
/* Fails if any was noted, with the line that would accept them. Frees @gaps. */
int gaps_refuse(struct gaps *gaps, const struct policy *policy, const char *backend,
		struct err *err);
