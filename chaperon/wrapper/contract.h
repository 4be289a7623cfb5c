/*
 * What the chaperon, sjail-unwrap.so and sjail-unwrap agree on. The chaperon hands a site's wrapper
 * inert words. The library, preloaded into all that the wrapper starts, stops Slurm's own program
 * before main(), and sjail-unwrap starts that again with the words as they were meant.
 */
#pragma once

#define UNWRAP_PATH PKGLIBEXECDIR "/sjail-unwrap"
#define UNWRAP_LIBRARY_PATH PKGLIBEXECDIR "/sjail-unwrap.so"

/* "CLIENT:FORBID_EXEC:MARK:STDOUT_INODE:ANSWER_INODE" */
#define UNWRAP_VARIABLE "SJAIL_UNWRAP"
enum unwrap_field {
	UNWRAP_CLIENT,
	UNWRAP_FORBID_EXEC,
	UNWRAP_MARK,
	UNWRAP_STDOUT_INODE,
	UNWRAP_ANSWER_INODE,
	UNWRAP_FIELD_COUNT,
};

/* No client knows this option, so one that was not unwrapped fails, and names the remedy. */
#define UNWRAP_GUARD "--sjail-needs-the-wrapper-to-keep-its-environment"

/* Globs for the types of --mpi under which no task can make srun start a program. */
#define MPI_TYPES_WITHOUT_SPAWN "none", "list", "pmix", "pmix_v[0-9]", "cray_shasta"

/* A pipe for the client's own output, apart from what the wrapper prints. */
#define UNWRAP_ANSWER_FD 4
