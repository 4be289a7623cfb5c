/* The channel's requests for grants, and how the user hears that a jail asks for one. */
#pragma once

#include "jail/supervisor/channel_requests.h"

/* Handlers: "request KIND VALUE REASON" and "answer ID" for the jail, "refresh" for the user. */
int ask_user_request(const struct channel_context *context, char *const *arguments,
		     struct json_object *result, struct err *err);
int ask_user_answer(const struct channel_context *context, char *const *arguments,
		    struct json_object *result, struct err *err);
int ask_user_refresh(const struct channel_context *context, char *const *arguments,
		     struct json_object *result, struct err *err);

/* For a login jail: tells of the requests that jobs have made from @since on, but those in @told.
 */
void ask_user_for_jobs(const struct policy *policy, time_t since, struct strv *told);
