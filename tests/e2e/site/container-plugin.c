/*
 * Stands in for pyxis. Given --container-image=PATH, it creates PATH.user and PATH.task in the two
 * hooks from which releases of pyxis start enroot.
 */
#include <fcntl.h>
#include <slurm/spank.h>
#include <stdio.h>
#include <unistd.h>

SPANK_PLUGIN(pyxis, 1)

static char image[256];

static int note_image(int value, const char *argument, int remote)
{
	(void)value;
	(void)remote;
	return snprintf(image, sizeof(image), "%s", argument) < 0 ? -1 : 0;
}

static struct spank_option option = {
	.name = "container-image",
	.arginfo = "PATH",
	.usage = "the image to run",
	.has_arg = 1,
	.cb = note_image,
};

static int start(const char *hook)
{
	char path[512];

	if (!image[0])
		return 0;
	(void)snprintf(path, sizeof(path), "%s.%s", image, hook);
	return close(open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
}

int slurm_spank_init(spank_t spank, int argc, char **argv)
{
	(void)argc;
	(void)argv;
	return spank_option_register(spank, &option);
}

int slurm_spank_user_init(spank_t spank, int argc, char **argv)
{
	(void)spank;
	(void)argc;
	(void)argv;
	return start("user");
}

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
	(void)spank;
	(void)argc;
	(void)argv;
	return start("task");
}
