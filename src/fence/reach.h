/* What a fenced jail may reach, and what is said when it may not. */
#pragma once

#include "fence/call.h"
#include "fence/directory.h"

/* Returns 0 if a TCP connection may go there. Otherwise it tells @call's process why not. */
int reach_check(const struct fence_spec *spec, const struct call *call,
		const struct address *address, unsigned int port);
/*
 * The same for the cluster's hosts alone, without network.direct. Returns 0, or -1 with @why, or
 * -ECONNREFUSED if nothing listens on this host. It audits only what it allows.
 */
int reach_judge(const struct fence_spec *spec, const struct address *address, unsigned int port,
		struct err *why);
/* Adds the addresses of @name, if it is a node within reach or a job's submit host. */
bool reach_find_node(const struct fence_spec *spec, const char *name, struct places *found);
/* Adds the addresses of @name, if it is a host within reach. @spec is a struct fence_spec. */
void reach_resolve(const void *spec, const char *name, struct places *found);

/* Resolves network.direct. Fails if a name has no address, having added the others. */
int reach_list_direct(const struct fence_spec *spec, struct places *list, struct err *err);
/* Why the entry @place of that list stays closed all the same, which the caller frees, or NULL. */
char *reach_direct_refusal(const struct fence_spec *spec, const struct place *place);

/*
 * Records @event, with why it was @denied unless that is NULL. False for a denial that is a repeat,
 * and for anything else that could not be recorded.
 */
bool reach_audit(const struct fence_spec *spec, const char *event, const char *target,
		 const char *denied);
