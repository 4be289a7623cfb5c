/* sjail-init: the part of sjail that is executed inside a jail. */
#include <unistd.h>

#include "base/text.h"
#include "jail/init/checks.h"
#include "jail/init/launch.h"

int main(int argc, char **argv)
{
	struct err err = { 0 };

	if (argc == 2 && streq(argv[1], "--init"))
		return verify_and_serve();
	if (argc > 2 && streq(argv[1], "--exec"))
		launch_command(argv + 2, &err);
	else
		err_set(&err, INIT_NAME " is started by sjail, not by hand");
	err_report(STDERR_FILENO, "sjail", &err);
	return err.status ? err.status : EXIT_SJAIL;
}
