/* The one way to make a policy and a plan, so that no kind of jail lacks a rule of another's. */
#pragma once

#include "plan/plan.h"

/* Loads the layers into the zeroed @policy, adds what sjail finds on its own, and seals it. */
int policy_make(struct policy *policy, const struct policy_request *request, struct err *err);
/*
 * Fills the zeroed @plan with every mount and the name of every variable, and changes nothing on
 * disk. On a login node @env is the caller's environment and @job is NULL; in a job @env is NULL.
 */
int plan_build(struct plan *plan, const struct policy *policy, char *const *env,
	       const struct plan_job *job, struct err *err);
/*
 * Its two halves. The first looks at the host's files and filters @env. The second may fork, to ask
 * sjail-proxy which credentials there are.
 */
int plan_begin(struct plan *plan, const struct policy *policy, char *const *env,
	       const struct plan_job *job, struct err *err);
int plan_finish(struct plan *plan, const struct policy *policy, char *const *env,
		const struct plan_job *job, struct err *err);
