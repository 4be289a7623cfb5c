/* The options by which another plugin, such as pyxis, starts a container outside any jail. */
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "spank/parts.h"

/* Slurm carries a plugin's option in a variable. pyxis also reads variables of its own. */
static const struct {
	const char *variable, *option;
} requests[] = {
	{ "*_SLURM_SPANK_OPTION_*_container_image", "--container-image" },
	{ "*_SLURM_SPANK_OPTION_*_container_name", "--container-name" },
	{ "*_SLURM_SPANK_OPTION_*_singularity_container", "--singularity-container" },
	{ "*_SLURM_SPANK_OPTION_shifter*_image", "--image" },
	{ "PYXIS_CONTAINER_IMAGE", "--container-image" },
	{ "PYXIS_CONTAINER_NAME", "--container-name" },
};

#define NAME_SIZE 256

/* Returns the first such option of the job, and puts its variable in @name. */
static const char *find(spank_t spank, char *name)
{
	char **env = environ;

	if (spank_remote(spank) && spank_get_item(spank, S_JOB_ENV, &env) != ESPANK_SUCCESS)
		return NULL;
	for (; env && *env; env++) {
		size_t length = strcspn(*env, "=");

		if (length >= NAME_SIZE || !(*env)[length])
			continue;
		(void)snprintf(name, NAME_SIZE, "%.*s", (int)length, *env);
		for (size_t i = 0; i < COUNT(requests); i++)
			if (fnmatch(requests[i].variable, name, 0) == 0)
				return requests[i].option;
	}
	return NULL;
}

const char *container_option(spank_t spank)
{
	const char *told = spank_remote(spank) ? job_getenv(spank, UNCONFINABLE_VARIABLE) : NULL;
	char name[NAME_SIZE];

	/* Under --export, the srun of 22.05 leaves the option's own variable behind. */
	for (size_t i = 0; told && i < COUNT(requests); i++)
		if (strcmp(told, requests[i].option) == 0)
			return requests[i].option;
	return find(spank, name);
}

void container_withdraw(spank_t spank)
{
	char name[NAME_SIZE];

	while (find(spank, name) && spank_unsetenv(spank, name) == ESPANK_SUCCESS &&
	       !job_getenv(spank, name))
		;
}
