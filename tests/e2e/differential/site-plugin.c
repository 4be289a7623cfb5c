/* A site's own SPANK plugin. It tells each task which of its options were given. */
#include <slurm/spank.h>
#include <stdio.h>

SPANK_PLUGIN(site, 1)

enum {
	FLAVOUR,
	FAST,
	UNLISTED
};

static char flavour[64];
static int fast;

static int take_option(int which, const char *value, int remote)
{
	(void)remote;
	if (which == FLAVOUR)
		(void)snprintf(flavour, sizeof(flavour), "%s", value);
	fast |= which == FAST;
	return 0;
}

static struct spank_option options[] = {
	{ "flavour", "NAME", "the flavour of the job", 1, FLAVOUR, take_option },
	{ "fast", NULL, "run it fast", 0, FAST, take_option },
	{ "unlisted", NULL, "an option that the policy does not name", 0, UNLISTED, take_option },
};

int slurm_spank_init(spank_t spank, int argc, char **argv)
{
	(void)argc;
	(void)argv;
	for (size_t i = 0; i < sizeof(options) / sizeof(options[0]); i++)
		spank_option_register(spank, &options[i]);
	return 0;
}

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
	(void)argc;
	(void)argv;
	if (flavour[0])
		spank_setenv(spank, "SITE_FLAVOUR", flavour, 1);
	if (fast)
		spank_setenv(spank, "SITE_SPEED", "fast", 1);
	return 0;
}
