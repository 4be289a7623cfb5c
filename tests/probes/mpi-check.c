/*
 * mpi-check FILE: passes large messages between all ranks. Each prints its rank, its host, whether
 * it sees FILE, and whether the library moved a message by reading or writing a sibling's memory.
 * Link it with -rdynamic.
 */
#define _GNU_SOURCE
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define BLOCK (1 << 18) /* ints */

static long copied;

static ssize_t count(long bytes)
{
	copied += bytes > 0 ? bytes : 0;
	return bytes;
}

/* These two stand before the C library's. */
ssize_t process_vm_readv(pid_t pid, const struct iovec *here, unsigned long here_count,
			 const struct iovec *there, unsigned long there_count, unsigned long flags)
{
	return count(
		syscall(SYS_process_vm_readv, pid, here, here_count, there, there_count, flags));
}

ssize_t process_vm_writev(pid_t pid, const struct iovec *here, unsigned long here_count,
			  const struct iovec *there, unsigned long there_count, unsigned long flags)
{
	return count(
		syscall(SYS_process_vm_writev, pid, here, here_count, there, there_count, flags));
}

/*
 * MPICH 4.0 over UCX's TCP often hangs in MPI_Finalize, jailed or not: one rank waits for its
 * disconnect to be acknowledged by another that has stopped listening. Exiting closes them too.
 */
void *ucp_disconnect_nb(void *endpoint)
{
	(void)endpoint;
	return NULL;
}

int main(int argc, char **argv)
{
	int rank, size, *out, *in, wrong = 0;
	char host[256] = "";

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	out = calloc(BLOCK, sizeof(int));
	in = calloc(BLOCK, sizeof(int));
	if (argc != 2 || !out || !in)
		MPI_Abort(MPI_COMM_WORLD, 2);
	for (int i = 0; i < BLOCK; i++)
		out[i] = i + rank;
	for (int distance = 1; distance < size; distance++) {
		int from = (rank + size - distance) % size;

		MPI_Sendrecv(out, BLOCK, MPI_INT, (rank + distance) % size, 0, in, BLOCK, MPI_INT,
			     from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		for (int i = 0; i < BLOCK; i++)
			wrong |= in[i] != i + from;
	}
	gethostname(host, sizeof(host) - 1);
	printf("%d/%d %s %s %s\n", rank, size, host, access(argv[1], F_OK) ? "jailed" : "free",
	       copied >= BLOCK ? "single-copy" : "buffered");
	MPI_Barrier(MPI_COMM_WORLD);
	MPI_Finalize();
	return wrong;
}
