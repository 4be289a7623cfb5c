/* --iterate. The real client's own loop would learn of no new job, and count as one request. */
#include <limits.h>
#include <time.h>

#include "base/text.h"
#include "chaperon/budget/budget.h"
#include "chaperon/query/options.h"

static void print_date(const struct query *query)
{
	time_t now = time(NULL);
	char text[32];

	if (!query_find(query, "noheader") && !query_find(query, "long") &&
	    !query_find(query, "verbose") && ctime_r(&now, text))
		request_printf(query->request, 1, "%s", text);
}

int query_iterate(struct query *query, int (*once)(struct query *query, struct err *err),
		  struct err *err)
{
	const char *interval = query_value(query, "iterate", NULL);
	unsigned long long seconds;

	if (interval && (!text_to_uint(interval, INT_MAX / 1000, &seconds) || !seconds))
		return streq(query->request->client, "squeue") ?
			       err_verbatim(err, 1, "squeue: error: --iterate=%s\n", interval) :
			       err_verbatim(err, 1,
					    "sinfo: error: Error: invalid entry for "
					    "--iterate=%s",
					    interval);
	if (!interval || query_find(query, "json") || query_find(query, "yaml"))
		return once(query, err);
	for (;;) {
		int status;

		print_date(query);
		status = once(query, err);
		if (status != 0)
			return status;
		request_printf(query->request, 1, "\n");
		status = request_sleep(query->request, (int)seconds * 1000);
		if (status != 0)
			return status;
		if (budget_request(query->policy, err) < 0)
			return -1;
	}
}
