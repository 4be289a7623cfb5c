/* mpi-cleanup FILE: asks the PMIx server to delete FILE when this rank ends. Prints the answer. */
#include <pmix.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	pmix_info_t request, *results = NULL;
	pmix_proc_t self;
	size_t count = 0;

	if (argc != 2 || PMIx_Init(&self, NULL, 0) != PMIX_SUCCESS) {
		puts("no server");
		return 1;
	}
	PMIX_INFO_CONSTRUCT(&request);
	PMIx_Info_load(&request, PMIX_REGISTER_CLEANUP, argv[1], PMIX_STRING);
	puts(PMIx_Error_string(PMIx_Job_control(&self, 1, &request, 1, &results, &count)));
	return PMIx_Finalize(NULL, 0) != PMIX_SUCCESS;
}
