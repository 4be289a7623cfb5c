/* Runs inside, under a container runtime's name, in a jail that may make no namespaces. */
#include <unistd.h>

#include "base/err.h"
#include "base/layout.h"
#include "base/path.h"

int main(int argc, char **argv)
{
	struct err err = { 0 };

	err_set(&err, "sjail: containers are off in this jail");
	err_remedy(&err, "start sjail with --containers; only the user can do that, outside");
	err_report(STDERR_FILENO, argc > 0 ? path_base(argv[0]) : "sjail-no-containers", &err);
	return EXIT_CANNOT_RUN;
}
