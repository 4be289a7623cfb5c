/* A list of named addresses that is fetched on first use, and again when it is old or lacks one. */
#pragma once

#include <pthread.h>

#include "fence/fence.h"
#include "policy/hostrule.h"

struct place {
	char *name; /* NULL for an address that no name resolves to */
	struct address address;
	unsigned int port;
};

struct places {
	struct place *v;
	size_t n;
};

#define places_each(place_, list)                                                              \
	for (const struct place *place_ = (list)->v; place_ && place_ < (list)->v + (list)->n; \
	     place_++)

void places_add(struct places *list, const char *name, const struct address *address,
		unsigned int port);
/* Adds each address that this host's resolver gives for @name. */
void places_add_resolved(struct places *list, const char *name, unsigned int port);
void places_free(struct places *list);
#define auto_places __attribute__((cleanup(places_free)))

#define DIRECTORY_MISSES 32

/* Something that a fresh list lacked. */
struct miss {
	char *name; /* or NULL for an address */
	struct address address;
	long long until_ms;
};

struct directory {
	/* On failure, what it did add still counts. */
	int (*fetch)(const struct fence_spec *spec, struct places *list, struct err *err);
	pthread_mutex_t lock;	    /* held for moments only */
	pthread_mutex_t fetch_lock; /* held while fetching */
	struct places list;
	long long fetched_ms; /* when the last fetch began, or 0 */
	char *failure;	      /* why it failed, or NULL */
	long long paced_ms;   /* when the next fetch would be due, had there been no burst */
	struct miss misses[DIRECTORY_MISSES];
	unsigned int miss_count;
};

#define DIRECTORY_INIT(fetch_)                                        \
	{                                                             \
		.fetch = (fetch_), .lock = PTHREAD_MUTEX_INITIALIZER, \
		.fetch_lock = PTHREAD_MUTEX_INITIALIZER               \
	}

struct lookup {
	bool (*matches)(const struct place *place, const struct lookup *lookup);
	const char *name;
	const struct address *address;
	unsigned int port;
	int max_age_ms; /* 0 for no limit */
	/*
	 * If not 0, a miss waits for a new fetch, and then stands for this long. After a burst,
	 * those fetches are this far apart.
	 */
	int retry_ms;
};

/* Copies the matches to @found, which may be NULL. Returns whether there was one. */
bool directory_find(struct directory *directory, const struct fence_spec *spec,
		    const struct lookup *lookup, struct places *found);
/* Why the list may be incomplete, which the caller frees, or NULL. */
char *directory_failure(struct directory *directory);

bool place_has_address(const struct place *place, const struct lookup *lookup);
bool place_has_name(const struct place *place, const struct lookup *lookup);
