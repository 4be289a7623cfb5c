#include "cli/patience.h"

#include <errno.h>
#include <limits.h>
#include <time.h>
#include <unistd.h>

#include "base/err.h"
#include "jail/plan/resolve.h"

#define NOTICE_SECONDS 5
#define GIVE_UP_SECONDS 120
#define STACK_BYTES (256 << 10)

static bool done_within(struct patience *patience, int seconds)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += seconds;
	while (sem_timedwait(&patience->done, &deadline) < 0)
		if (errno != EINTR)
			return false;
	return true;
}

/* A signal's handler would not do: only a fatal signal ends a wait for NFS or the automounter. */
static void *wait_and_tell(void *context)
{
	char path[PATH_MAX];
	struct err err;

	if (done_within(context, NOTICE_SECONDS))
		return NULL;
	resolve_latest(path, sizeof(path));
	err_set(&err, "waiting for %s", path[0] ? path : "a path of your config");
	err_report(STDERR_FILENO, "sjail", &err);
	if (done_within(context, GIVE_UP_SECONDS - NOTICE_SECONDS))
		return NULL;
	resolve_latest(path, sizeof(path));
	err_set(&err, "the filesystem of %s does not answer",
		path[0] ? path : "a path of your config");
	err_remedy(&err, "take it out of PATH or your config, or tell your administrator");
	err_report(STDERR_FILENO, "sjail", &err);
	_exit(EXIT_SJAIL);
}

void patience_start(struct patience *patience)
{
	pthread_attr_t attributes;

	sem_init(&patience->done, 0, 0);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	patience->started =
		pthread_create(&patience->thread, &attributes, wait_and_tell, patience) == 0;
	pthread_attr_destroy(&attributes);
}

void patience_stop(struct patience *patience)
{
	sem_post(&patience->done);
	if (patience->started)
		pthread_join(patience->thread, NULL);
	sem_destroy(&patience->done);
}
