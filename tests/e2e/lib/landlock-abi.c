/* Preloaded, it makes the kernel seem to have the Landlock ABI in $LANDLOCK_ABI. */
#include <dlfcn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#define CREATE_RULESET 444
#define ASK_VERSION 1

static long abi;

__attribute__((constructor)) static void read_abi(void)
{
	const char *text = getenv("LANDLOCK_ABI");

	abi = text ? strtol(text, NULL, 10) : 0;
}

long syscall(long number, ...)
{
	long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
	long args[6];
	va_list list;

	va_start(list, number);
	for (int i = 0; i < 6; i++)
		args[i] = va_arg(list, long);
	va_end(list);
	if (abi && number == CREATE_RULESET && (int)args[2] == ASK_VERSION)
		return abi;
	return real(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}
