/* Telling the user why a batch job left no log. */
#pragma once

#include "chaperon/query/jobs.h"
#include "chaperon/request.h"

/* Notes the candidates among @jobs, which this request has loaded for its own ends. */
void missing_logs_note(const struct jobs *jobs);
/* After a request that ended with the wait @status: writes each cause to its log and to stderr. */
void missing_logs_tell(struct request *request, int status);
