#include "chaperon/slurm/release.h"

#include <ctype.h>
#include <slurm/slurm.h>

#include "base/mem.h"
#include "base/spawn.h"
#include "base/text.h"
#include "policy/clients.h"

#define VERSION_BYTES_MAX 4096
#define VERSION_TIMEOUT_MS 30000

int release_check(const struct policy *policy, struct err *err)
{
	/* Not sbatch, which would first load the plugin, and that may be stale too. */
	auto_free char *path = clients_path(policy, "squeue");
	auto_free char *built = xasprintf("%d.%02d", SLURM_VERSION_MAJOR(SLURM_VERSION_NUMBER),
					  SLURM_VERSION_MINOR(SLURM_VERSION_NUMBER));
	const struct spawn spawn = { .path = path,
				     .argv = (char *[]){ "squeue", "--version", NULL },
				     .env = policy->slurm.env.v };
	auto_strv struct strv lines = { 0 };
	const char *found = NULL;
	auto_buf struct buf out = { 0 };
	struct err ignored;

	/* Clients that do not work at all say why when they are used. */
	if (spawn_capture(&spawn, &out, VERSION_BYTES_MAX, VERSION_TIMEOUT_MS, &ignored) != 0)
		return 0;
	/* Among a wrapper's own lines, the client's is "slurm 23.02.1" or "slurm-wlm 23.02.1". */
	strv_split(&lines, buf_str(&out), "\n");
	strv_each(line, &lines)
		if (text_matches(*line, (const char *[]){ "slurm* [0-9][0-9].[0-9][0-9].*", NULL }))
			found = strchr(*line, ' ') + 1;
	if (!found || !isdigit((unsigned char)found[0]) || starts_with(found, built))
		return 0;
	err_set(err, "sjail was built for Slurm %s, but this host has %s", built, found);
	return err_remedy(err,
			  "ask your administrator to rebuild sjail-chaperon and spank_sjail.so "
			  "(the packages sjail-slurm and sjail-spank) for this release");
}
