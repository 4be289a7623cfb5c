/* Telling the user why a batch job left no log. */
#pragma once

#include "chaperon/call/request.h"

/* After a request that ended with the wait @status: writes each cause to its log and to stderr. */
void missing_logs_tell(struct request *request, int status);
