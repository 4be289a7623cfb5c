/* A guest: a further command of the user's in a running login jail, from another shell. */
#pragma once

#include "jail/supervisor/channel_requests.h"

/*
 * The channel's "join". Its arguments are the guest's release, since a struct launch has no
 * version, and the command's name for the audit log. The way in goes before the usual answer.
 */
int guest_admit(const struct channel_context *context, char *const *arguments,
		struct json_object *result, struct err *err);

struct guest {
	struct policy policy; /* the jail's own */
	struct launch launch; /* all but the command and its descriptors */
	struct frame way_in;
};

#define GUEST_EMPTY                    \
	{                              \
		.launch = LAUNCH_EMPTY \
	}

void guest_free(struct guest *guest);
#define auto_guest __attribute__((cleanup(guest_free)))

/* Asks the process @supervisor for the way into its jail, to run @command; NULL is the shell. */
int guest_knock(struct guest *guest, pid_t supervisor, const char *command, struct err *err);
/* Runs guest->launch.argv there with the caller's stdio. Returns as jail_run() does. */
int guest_run(struct guest *guest, struct err *err);
