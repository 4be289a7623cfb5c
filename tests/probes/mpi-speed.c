/* Between two ranks: prints the bandwidth in MB/s, and the one-way latency in microseconds. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LARGE (4 << 20)
#define SMALL 8
#define SAMPLES 101

static char data[LARGE];

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* The median time that @bytes take one way, from samples of @trips round trips. */
static double one_way(int rank, int bytes, int trips)
{
	double samples[SAMPLES];

	for (int sample = 0; sample < SAMPLES; sample++) {
		double start = MPI_Wtime();

		for (int leg = 0; leg < 2 * trips; leg++) {
			if (leg % 2 == rank)
				MPI_Send(data, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
			else
				MPI_Recv(data, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD,
					 MPI_STATUS_IGNORE);
		}
		samples[sample] = (MPI_Wtime() - start) / (2 * trips);
	}
	qsort(samples, SAMPLES, sizeof(*samples), compare);
	return samples[SAMPLES / 2];
}

int main(int argc, char **argv)
{
	double large, small;
	int rank, size;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	if (size != 2)
		MPI_Abort(MPI_COMM_WORLD, 2);
	memset(data, 1, sizeof(data));
	large = one_way(rank, LARGE, 2);
	small = one_way(rank, SMALL, 50);
	if (rank == 0)
		printf("%.1f %.4f\n", LARGE / large / 1e6, small * 1e6);
	MPI_Finalize();
	return 0;
}
