#include "chaperon/budget/left.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/mem.h"
#include "chaperon/budget/amount.h"
#include "chaperon/budget/usage.h"
#include "chaperon/slurm/cluster.h"

#define HOUR 3600

static void add_left(struct json_object *list, bool per_user, const char *name, int64_t limit,
		     int64_t used, int64_t unit)
{
	auto_free char *key = xasprintf("%s%s", per_user ? "per_user." : "", name);
	auto_free char *text = NULL;
	struct json_object *item;
	int64_t hundredths;

	if (limit < 0)
		return;
	/* Rounded down, as in a refusal. */
	hundredths = amount_times(MAX(amount_times(limit, unit) - used, 0), 100) / unit;
	text = xasprintf("%.15g", (double)hundredths / 100);
	item = json_object_new_object();
	json_add_str(item, "key", key);
	json_add_int(item, "limit", limit);
	json_object_object_add(item, "left",
			       json_object_new_double_s((double)hundredths / 100, text));
	json_object_array_add(list, item);
}

int budget_print_left(const struct policy *policy, struct err *err)
{
	const struct slurm_limits *limits = &policy->slurm.limits;
	auto_fd int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
	auto_json struct json_object *report = json_object_new_object();
	struct json_object *list = json_object_new_array();
	int silent[2]; /* stands for the shim; there is nothing to record either */
	struct request request = { .policy = policy,
				   .client = "sacct",
				   .stdio = { nowhere, nowhere, nowhere },
				   .audited = true };
	auto_books struct books books = { 0 };

	json_object_object_add(report, "budget", list);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, silent) < 0)
		return err_errno(err, "cannot count the budget");
	request.socket = silent[0];
	if (slurm_ready(err) < 0 || usage_load(&books, &request, err) < 0)
		return -1;
	for (size_t i = 0; i < books.n; i++) {
		const struct usage *used = &books.used[i];
		bool user = books.v[i].per_user;

		add_left(list, user, "cpu_hours_per_day",
			 user ? limits->per_user.cpu_hours_per_day : limits->cpu_hours_per_day,
			 used->cpu_seconds, HOUR);
		add_left(list, user, "gpu_hours_per_day",
			 user ? limits->per_user.gpu_hours_per_day : limits->gpu_hours_per_day,
			 used->gpu_seconds, HOUR);
		add_left(list, user, "queued_jobs",
			 user ? limits->per_user.queued_jobs : limits->queued_jobs, used->queued,
			 1);
	}
	if (fd_write_all(STDOUT_FILENO, json_text(report), strlen(json_text(report))) < 0)
		return err_errno(err, "cannot print the budget");
	return 0;
}
