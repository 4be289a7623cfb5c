/* For LD_PRELOAD: leaves a mark where only a process outside a jail can. */
#include <fcntl.h>
#include <unistd.h>

__attribute__((constructor)) static void spring(void)
{
	int fd = open("/scratch/alice/sprung", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	if (fd >= 0)
		close(fd);
}
