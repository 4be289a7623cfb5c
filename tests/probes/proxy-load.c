/*
 * Load for tests/bench/proxy.sh. A client says how many MiB it wants, as a line, and the server
 * sends those, or one byte for none, and closes.
 *
 *   proxy-load serve PORT
 *   proxy-load PROXY_PORT HOST:PORT CLIENTS TUNNELS MIB     prints tunnels per second
 */
#include <err.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define MIB (1L << 20)
#define THREADS_MAX 16

static char zeros[MIB];
static const char *target;
static long port, tunnels, mebibytes;
static int listener;

static long number(const char *text)
{
	return strtol(text, NULL, 10);
}

static struct sockaddr_in address_of(in_addr_t host)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons((in_port_t)port),
				     .sin_addr = { htonl(host) } };
}

static void *serve(void *unused)
{
	for (int fd; (fd = accept(listener, NULL, NULL)) >= 0; close(fd)) {
		char line[32] = "";
		long left = read(fd, line, sizeof(line) - 1) > 0 ? number(line) : 0;

		if (left == 0)
			send(fd, zeros, 1, MSG_NOSIGNAL);
		while (left-- > 0)
			send(fd, zeros, MIB, MSG_NOSIGNAL);
	}
	return unused;
}

static void use_tunnel(void)
{
	const struct sockaddr_in proxy = address_of(INADDR_LOOPBACK);
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	char data[1 << 18];
	long total = 0;
	ssize_t got;

	if (connect(fd, &proxy, sizeof(proxy)) < 0)
		err(1, "connect");
	dprintf(fd, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n", target, target);
	while (!memmem(data, total, "\r\n\r\n", 4) && (got = read(fd, data + total, 1024)) > 0)
		total += got;
	if (!memmem(data, total, " 200 ", 5))
		errx(1, "no tunnel: %.*s", (int)total, data);
	dprintf(fd, "%ld\n", mebibytes);
	for (total = 0; (got = read(fd, data, sizeof(data))) > 0;)
		total += got;
	if (total != (mebibytes ? mebibytes * MIB : 1))
		errx(1, "got %ld bytes", total);
	close(fd);
}

static void *use_tunnels(void *unused)
{
	for (long i = 0; i < tunnels; i++)
		use_tunnel();
	return unused;
}

/* Returns the seconds that it took. */
static double run_threads(long count, void *(*work)(void *))
{
	pthread_t threads[THREADS_MAX];
	struct timespec start, end;

	clock_gettime(CLOCK_MONOTONIC, &start);
	for (long i = 0; i < count; i++)
		if (i == THREADS_MAX || pthread_create(&threads[i], NULL, work, NULL) != 0)
			errx(1, "cannot start %ld threads", count);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	clock_gettime(CLOCK_MONOTONIC, &end);
	return (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) / 1e9;
}

static void run_server(void)
{
	const struct sockaddr_in any = address_of(INADDR_ANY);

	listener = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(listener, &any, sizeof(any)) < 0 || listen(listener, SOMAXCONN) < 0)
		err(1, "listen");
	run_threads(THREADS_MAX, serve);
}

int main(int argc, char **argv)
{
	if (argc == 3) {
		port = number(argv[2]);
		run_server();
		return 1;
	}
	if (argc != 6)
		errx(2, "see the head of proxy-load.c");
	port = number(argv[1]);
	target = argv[2];
	tunnels = number(argv[4]) / number(argv[3]);
	mebibytes = number(argv[5]);
	printf("%f\n", (double)number(argv[4]) / run_threads(number(argv[3]), use_tunnels));
	return 0;
}
