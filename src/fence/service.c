#include "fence/service.h"

#define THREAD_STACK_BYTES (512UL << 10)

int service_thread(pthread_t *thread, void *(*run)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t unused;
	int failure;

	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
	failure = pthread_create(thread ? thread : &unused, &attributes, run, argument);
	pthread_attr_destroy(&attributes);
	return failure;
}
