/* A site's own plugin: --gpu-mode=MODE sets GPU_MODE. With -DSTALE, one of an older Slurm. */
#include <slurm/slurm.h>
#include <slurm/spank.h>

#ifdef STALE
#undef SLURM_VERSION_NUMBER
#define SLURM_VERSION_NUMBER SLURM_VERSION_NUM(20, 11, 0)
#endif

SPANK_PLUGIN(site, 1)

static struct spank_option option = {
	.name = "gpu-mode",
	.arginfo = "MODE",
	.usage = "the compute mode of the GPUs",
	.has_arg = 1,
};

int slurm_spank_init(spank_t spank, int argc, char **argv)
{
	(void)argc;
	(void)argv;
	return spank_option_register(spank, &option);
}

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
	char *mode = NULL;

	(void)argc;
	(void)argv;
	if (spank_option_getopt(spank, &option, &mode) != ESPANK_SUCCESS)
		return 0;
	return spank_setenv(spank, "GPU_MODE", mode, 1);
}
