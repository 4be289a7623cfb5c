#include "fence/directory.h"

#include <poll.h>
#include <strings.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "fence/monitor.h"
#include "fence/service.h"

#define FAILURE_KEPT_MS 1000
#define FETCH_BURST 10

void places_add(struct places *list, const char *name, const struct address *address,
		unsigned int port)
{
	*ARRAY_PUSH(list->v, list->n) = (struct place){ xstrdup(name), *address, port };
}

void places_add_resolved(struct places *list, const char *name, unsigned int port)
{
	auto_strv struct strv lines = { 0 };
	struct address address;
	struct err ignored;

	(void)monitor_ask_lines(NULL, MONITOR_RESOLVE, name, &lines, &ignored);
	strv_each(line, &lines)
		if (address_parse(&address, *line))
			places_add(list, name, &address, port);
}

void places_free(struct places *list)
{
	for (size_t i = 0; i < list->n; i++)
		free(list->v[i].name);
	free(list->v);
	*list = (struct places){ 0 };
}

bool place_has_address(const struct place *place, const struct lookup *lookup)
{
	return address_equal(&place->address, lookup->address) &&
	       (!place->port || place->port == lookup->port);
}

bool place_has_name(const struct place *place, const struct lookup *lookup)
{
	return place->name && strcasecmp(place->name, lookup->name) == 0;
}

static bool missed_lately(const struct directory *directory, const struct lookup *lookup)
{
	long long now = clock_ms();

	for (size_t i = 0; i < DIRECTORY_MISSES; i++) {
		const struct miss *miss = &directory->misses[i];

		if (miss->until_ms > now &&
		    (lookup->name ? miss->name && streq(miss->name, lookup->name) :
				    !miss->name && address_equal(&miss->address, lookup->address)))
			return true;
	}
	return false;
}

static void note_miss(struct directory *directory, const struct lookup *lookup)
{
	hold_lock(&directory->lock);
	struct miss *miss = &directory->misses[directory->miss_count++ % DIRECTORY_MISSES];

	str_replace(&miss->name, xstrdup(lookup->name));
	if (lookup->address)
		miss->address = *lookup->address;
	miss->until_ms = clock_ms() + lookup->retry_ms;
}

/* *@settled says whether a miss is the answer. */
static bool search(struct directory *directory, const struct lookup *lookup, struct places *found,
		   bool *settled)
{
	hold_lock(&directory->lock);
	long long age = clock_ms() - directory->fetched_ms;
	bool matched = false;

	*settled = false;
	if (!directory->fetched_ms || (lookup->max_age_ms && age > lookup->max_age_ms))
		return false;
	*settled = lookup->retry_ms ? missed_lately(directory, lookup) :
				      !directory->failure || age < FAILURE_KEPT_MS;
	places_each(place, &directory->list)
	{
		if (!lookup->matches(place, lookup))
			continue;
		matched = true;
		if (found)
			places_add(found, place->name, &place->address, place->port);
	}
	return matched;
}

/* All who wait share one fetch, and the jail cannot make the controller work without pause. */
static void refresh(struct directory *directory, const struct fence_spec *spec, int interval_ms)
{
	long long asked = clock_ms(), began;
	hold_lock(&directory->fetch_lock);
	long long now = clock_ms();
	long long pause = directory->paced_ms - (long long)FETCH_BURST * interval_ms - now;
	struct places list = { 0 };
	struct err err = { 0 };
	int result;

	if (directory->fetched_ms > asked)
		return;
	if (interval_ms && pause > 0)
		poll(NULL, 0, (int)pause);
	directory->paced_ms = (directory->paced_ms > now ? directory->paced_ms : now) + interval_ms;
	began = clock_ms();
	result = directory->fetch(spec, &list, &err);

	pthread_mutex_lock(&directory->lock);
	places_free(&directory->list);
	directory->list = list;
	directory->fetched_ms = began;
	str_replace(&directory->failure, result < 0 ? xstrdup(err.cause) : NULL);
	pthread_mutex_unlock(&directory->lock);
}

bool directory_find(struct directory *directory, const struct fence_spec *spec,
		    const struct lookup *lookup, struct places *found)
{
	struct lookup any_age = *lookup;
	bool settled;

	if (search(directory, lookup, found, &settled))
		return true;
	if (settled)
		return false;
	refresh(directory, spec, lookup->retry_ms);
	any_age.max_age_ms = 0;
	if (search(directory, &any_age, found, &settled))
		return true;
	if (lookup->retry_ms)
		note_miss(directory, lookup);
	return false;
}

char *directory_failure(struct directory *directory)
{
	hold_lock(&directory->lock);

	return xstrdup(directory->failure);
}
