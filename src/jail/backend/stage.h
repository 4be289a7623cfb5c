/* A jail's directory on the host, for what a backend cannot make inside. */
#pragma once

#include "plan/plan.h"

struct stage {
	char *path; /* canonical; NULL until it is made */
	int fd;	    /* holds the lock that marks it as in use */
};

/* Makes it, and removes the user's others that a killed jail left on this node. */
int stage_make(struct stage *stage, struct err *err);
/* The same for directories in @parent whose names start with @prefix. */
int stage_make_in(struct stage *stage, const char *parent, const char *prefix, struct err *err);
/* Writes the new file @name, and returns its path. */
char *stage_write(const struct stage *stage, const char *name, const struct buf *data, mode_t mode,
		  struct err *err);
/* Does nothing if it was never made. */
void stage_remove(struct stage *stage);
