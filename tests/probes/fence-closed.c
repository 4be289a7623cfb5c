/* Tries each way to the network that needs no connect(2), and prints "NAME open" or "NAME closed".
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel ignores the upper half of an int argument, so a filter must too. */
#define HIGH (1L << 32)

static void report(const char *name, long result)
{
	printf("%s %s\n", name, result < 0 ? "closed" : "open");
}

static long set_option(int family, long level, long name, const void *value, size_t len)
{
	return syscall(SYS_setsockopt, socket(family, SOCK_STREAM, 0), level | HIGH, name | HIGH,
		       value, len);
}

#ifdef __x86_64__
static int call_i386(int number, long first, long second, long third)
{
	__asm__ volatile("int $0x80"
			 : "+a"(number)
			 : "b"(first), "c"(second), "d"(third)
			 : "memory", "r8", "r9", "r10", "r11");
	return number;
}

static void try_i386(void)
{
	int *low = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT,
			-1, 0);

	low[0] = AF_INET;
	low[1] = SOCK_DGRAM;
	report("socketcall", call_i386(102, 1, (long)low, 0));
	report("i386-socket", call_i386(359, AF_INET, SOCK_DGRAM, 0));
}
#endif

static long second_listener(void)
{
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);

	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
		       &(struct sock_fprog){ 1, &allow });
}

int main(void)
{
	static const unsigned char no_operation[] = { 1, 1, 1, 1 };
	long ring[16] = { 0 };
	int on = 1;

	report("mptcp", syscall(SYS_socket, AF_INET | HIGH, SOCK_STREAM, 262));
	report("user-netlink", socket(AF_NETLINK, SOCK_RAW, NETLINK_USERSOCK));
	report("io_uring", syscall(SYS_io_uring_setup, 1, ring));
	report("fast-open",
	       set_option(AF_INET, IPPROTO_TCP, TCP_FASTOPEN_CONNECT, &on, sizeof(on)));
	report("ip-options", set_option(AF_INET, SOL_IP, IP_OPTIONS, no_operation, 4));
	report("routing-header", set_option(AF_INET6, SOL_IPV6, IPV6_RTHDR, NULL, 0));
	report("freebind", set_option(AF_INET, SOL_IP, IP_FREEBIND, &on, sizeof(on)));
	report("freebind6", set_option(AF_INET6, SOL_IPV6, IPV6_FREEBIND, &on, sizeof(on)));
#ifdef __x86_64__
	try_i386();
#endif
	report("listener", second_listener());
	return 0;
}
