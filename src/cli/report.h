/* sjail --report, and what is said of a run as it ends. */
#pragma once

#include "cli/cli.h"

cli_action report_command;

/* Writes three lines on stderr about the run of @policy, whose end is on record. */
void report_at_end(const struct policy *policy);

/* These append text that is safe for a terminal. With @all, no list is cut short. */
void report_format(struct buf *out, struct json_object *report, bool all);
void report_format_brief(struct buf *out, struct json_object *report);
