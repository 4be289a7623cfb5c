/*
 * jail-call CALL...: makes each system call with harmless arguments, and prints "CALL ok" or
 * "CALL ERRNO". A CALL is a name below, or a number. On x86-64 it may start with i386: or x32:.
 */
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define HIGH_BITS (1L << 32)
#define X32_BIT 0x40000000

static const struct call {
	const char *name;
	long number, i386, args[3];
} calls[] = {
	{ "getpid", SYS_getpid, 20, { 0 } },
	{ "uname", SYS_uname, 122, { 0 } },
	{ "unshare", SYS_unshare, 310, { CLONE_NEWUSER } },
	{ "unshare-files", SYS_unshare, 310, { CLONE_FILES } },
	{ "clone", SYS_clone, 120, { CLONE_NEWUSER | CLONE_FS } },
	{ "clone3", 435, 435, { 0 } },
	{ "setns", SYS_setns, 346, { -1 } },
	{ "mount", SYS_mount, 21, { 1, 1, 1 } },
	{ "chroot", SYS_chroot, 61, { 0 } },
	{ "open_tree", 428, 428, { -1 } },
	{ "bpf", SYS_bpf, 357, { -1 } },
	{ "io_uring_enter", 426, 426, { -1 } },
	{ "keyctl", SYS_keyctl, 288, { -1 } },
	{ "userfaultfd-user", SYS_userfaultfd, 374, { -1 } },
	{ "ptrace", SYS_ptrace, 26, { -1, -1 } },
	{ "process_vm_readv", SYS_process_vm_readv, 347, { 0 } },
	{ "perf_event_open", SYS_perf_event_open, 336, { 0 } },
	{ "personality", SYS_personality, 136, { 0x40000 } },
	{ "personality-query", SYS_personality, 136, { 0xffffffff } },
	{ "get_mempolicy", SYS_get_mempolicy, 275, { 0 } },
	{ "tiocsti", SYS_ioctl, 54, { -1, TIOCSTI } },
	{ "tiocsti-high", SYS_ioctl, 54, { -1, TIOCSTI | HIGH_BITS } },
	{ "tioclinux", SYS_ioctl, 54, { -1, TIOCLINUX } },
	{ "socket-packet", SYS_socket, 359, { AF_PACKET, -1 } },
	{ "socket-vsock", SYS_socket, 359, { AF_VSOCK | HIGH_BITS, -1 } },
	{ "socket-inet", SYS_socket, 359, { AF_INET, SOCK_STREAM } },
};

static long make(const char *abi, const struct call *call)
{
	const long *args = call->args;

#ifdef __x86_64__
	if (strncmp(abi, "i386:", 5) == 0) {
		int result;

		__asm__ volatile("int $0x80"
				 : "=a"(result)
				 : "a"(call->i386), "b"(args[0]), "c"(args[1]), "d"(args[2]),
				   "S"(0), "D"(0)
				 : "memory", "r8", "r9", "r10", "r11");
		errno = -result;
		return result < 0 ? -1 : 0;
	}
#endif
	return syscall(call->number | (strncmp(abi, "x32:", 4) == 0 ? X32_BIT : 0), args[0],
		       args[1], args[2], 0, 0, 0);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		const char *name = strchr(argv[i], ':') ? strchr(argv[i], ':') + 1 : argv[i];
		struct call call = { .number = strtol(name, NULL, 10) };

		for (size_t at = 0; at < sizeof(calls) / sizeof(calls[0]); at++)
			if (strcmp(name, calls[at].name) == 0)
				call = calls[at];
		if (!call.number)
			return 2;
		if (fork() == 0)
			return printf("%s %s\n", argv[i],
				      make(argv[i], &call) < 0 ? strerrorname_np(errno) : "ok") < 0;
		wait(NULL);
	}
	return 0;
}
