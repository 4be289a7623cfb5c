/*
 * A library that simulates what seccomp cannot. With -DABI=N the kernel seems to have that Landlock
 * ABI. Without, only bubblewrap may make a user namespace, as under an AppArmor policy.
 */
#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>

#define CREATE_RULESET 444
#define ASK_VERSION 1

long syscall(long number, ...);

long syscall(long number, ...)
{
	long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
	long args[6];
	va_list list;

	va_start(list, number);
	for (int i = 0; i < 6; i++)
		args[i] = va_arg(list, long);
	va_end(list);
#ifdef ABI
	if (number == CREATE_RULESET && (int)args[2] == ASK_VERSION)
		return ABI;
#else
	if (number == SYS_clone && (args[0] & CLONE_NEWUSER) &&
	    strcmp(program_invocation_short_name, "bwrap") != 0) {
		errno = EPERM;
		return -1;
	}
#endif
	return real(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}
