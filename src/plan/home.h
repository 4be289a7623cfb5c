/* Writing into the private home from outside, after plan_prepare(). */
#pragma once

#include "plan/plan.h"

/*
 * Makes and opens the parent of @relative, following no link, and leaves either a regular file
 * (*@there) or nothing under that name. Returns -1 with errno set.
 */
int home_make_room(const struct plan *plan, const char *relative, bool *there);
/* Makes and opens the directory @relative in the private home @home, following no link. */
int home_enter(int home, const char *relative);
