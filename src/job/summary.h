/* What `sjail --show-job` tells of a ticket. It holds no variable's value, and no script. */
#pragma once

#include "job/ticket.h"

#define SUMMARY_VERSION 1
#define SUMMARY_FILE "summary.json" /* in a ledger entry */

/* Describes component @index of @ticket, which may have no tasks. The caller owns the result. */
struct json_object *summary_of_ticket(const struct ticket *ticket, size_t index);
