/* fence-static ADDRESS PORT: connects and sends a datagram there. Tests also link it statically. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct sockaddr_in to = { .sin_family = AF_INET };
	long tcp = syscall(SYS_socket, AF_INET, SOCK_STREAM, 0);
	long udp = syscall(SYS_socket, AF_INET, SOCK_DGRAM, 0);

	if (argc != 3 || inet_pton(AF_INET, argv[1], &to.sin_addr) != 1)
		return 2;
	to.sin_port = htons((uint16_t)strtol(argv[2], NULL, 10));
	printf("tcp %s, ", syscall(SYS_connect, tcp, &to, sizeof(to)) < 0 ? "refused" : "ok");
	printf("udp %s\n",
	       syscall(SYS_sendto, udp, "x", 1, 0, &to, sizeof(to)) < 0 ? "refused" : "ok");
	return 0;
}
