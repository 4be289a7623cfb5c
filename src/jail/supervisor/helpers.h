/* The chaperon and the proxy: started when a client waits, and again after they die. */
#pragma once

#include <poll.h>

#include "policy/policy.h"

enum helper_name {
	HELPER_CHAPERON,
	HELPER_PROXY,
	HELPER_COUNT,
};

struct helper {
	const char *path;
	struct strv env;
	int listener; /* -1 if the jail does without this helper */
	bool framed;  /* connections arrive in frames, from the fence */
	int state;
	pid_t pid;
	long long window_start; /* of the rate limit */
	int starts;
	bool reported;
};

struct helpers {
	const struct policy *policy;
	struct helper list[HELPER_COUNT];
	int frozen_policy;
	int lifeline[2];
};

void helpers_init(struct helpers *helpers, const struct policy *policy);
/* Fills HELPER_COUNT entries for poll(2), and acts on them after it. */
void helpers_watch(const struct helpers *helpers, struct pollfd *fds);
void helpers_serve(struct helpers *helpers, const struct pollfd *fds);
/* Notes which have died. Call it on SIGCHLD, which must be blocked. */
void helpers_reap(struct helpers *helpers);
/* Cuts the lifeline, waits a moment for them to end, kills what is left, and frees all. */
void helpers_end(struct helpers *helpers);
