/*
 * srun's own output files. The real srun may not open a path of the user's, and the name may hold a
 * job or step id that only it learns. So it writes to a file of ours that is named by those ids,
 * and the chaperon moves what arrives to the file that the shim opens.
 */
#pragma once

#include "chaperon/submit/job.h"

struct spool_file;

struct spool {
	struct job *job;
	char *dir;
	int lock;	      /* on @dir, if that is set */
	struct strv patterns; /* the user's; a file's name starts with its index here */
	bool *appends;
	struct spool_file *files;
	size_t file_count;
	long long moved_ms;
};

/* Returns the pattern to give the real srun in place of the user's. */
char *spool_add(struct spool *spool, const char *pattern, bool append, struct err *err);
/* Moves the rest, once the real srun has ended. */
int spool_finish(struct spool *spool, struct err *err);
void spool_free(struct spool *spool);
/* Removes the directories that killed chaperons of this user left on this host. */
void spool_sweep(void);
