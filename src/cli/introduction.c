#include "cli/introduction.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/view.h"

#define MARKER "introduced-v1"

void introduction_add(struct buf *out, const struct plan *plan, const struct policy *policy)
{
	auto_free char *path = path_join(policy->project_state, MARKER);
	auto_fd int marker = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (marker < 0)
		return;
	buf_addf(out,
		 "This is the project's first jail. Its Slurm jobs will be jailed too.\n"
		 "  Visible:  the project, the system, your software, and paths that you name\n"
		 "  Hidden:   %s\n"
		 "  Ask why:  sjail --explain PATH-OR-HOST\n"
		 "  Add more: sjail --grant HOST, or --grant-ro PATH, in another terminal\n",
		 streq(view_home_mode(plan, policy), "read") ?
			 "the keys and tokens that sjail knows of, and other data" :
			 "your other files, keys and tokens; ~ is a separate, private home");
}
