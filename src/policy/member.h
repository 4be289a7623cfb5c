/*
 * Is a user among those whom the site's file names? Each function returns 1 or 0; or -1 where this
 * host cannot tell, since a rule must not lapse with the user database. @user is a name, or the
 * number of a user who has none here. A name in the file may also be a number, or "*" for anyone.
 */
#pragma once

#include "policy/policy.h"

typedef int member_test(const char *user, const char *name, struct err *err);

member_test member_is_user, member_in_group;

/* Does @test hold for one of @names? One that does outweighs any that cannot be looked up. */
int member_of_any(const char *user, const struct rules *names, member_test *test, struct err *err);
