#include "jail/init/tighten.h"

#include <sys/prctl.h>

#include "jail/process.h"
#include "jail/seccomp/filter.h"

int jail_tighten(const struct jail_tightening *tightening, struct err *err)
{
	/* The nested profile refuses only what every jail refuses already. */
	const struct filter_spec spec = {
		.profile = tightening->strict ? SECCOMP_STRICT : SECCOMP_NESTED,
		.deny = tightening->deny,
		.no_network = tightening->no_network,
	};
	auto_buf struct buf program = { 0 };

	if (filter_build(&program, &spec, err) < 0 ||
	    process_limit(tightening->processes, tightening->memory_mb, err) < 0)
		return -1;
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return err_errno(err, "cannot give up privileges");
	return filter_load(&program, err);
}
