/*
 * fence-race address|descriptor HOST PORT
 *
 * Connects many times while a second thread turns a harmless call into one to HOST, and back.
 * Prints whether HOST was ever reached.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define ROUNDS 300
#define SLOT 100

static struct sockaddr_in harmless = { .sin_family = AF_INET }, forbidden, shared;
static atomic_bool done;
static int udp, tcp;

/* A timer wakes this thread in the middle of the other's call, even on one busy core. */
static void pause_briefly(void)
{
	nanosleep(&(struct timespec){ 0, 1000 }, NULL);
}

static void *change_address(void *unused)
{
	while (!done) {
		shared = forbidden;
		pause_briefly();
		shared = harmless;
		pause_briefly();
	}
	return unused;
}

/* A UDP socket may connect anywhere. */
static void *change_descriptor(void *unused)
{
	while (!done) {
		dup2(tcp, SLOT);
		pause_briefly();
		dup2(udp, SLOT);
		pause_briefly();
	}
	return unused;
}

static int reached(int fd, const struct sockaddr_in *address)
{
	struct sockaddr_in peer = { 0 };
	socklen_t len = sizeof(peer);

	return getpeername(fd, (struct sockaddr *)&peer, &len) == 0 &&
	       peer.sin_addr.s_addr == address->sin_addr.s_addr;
}

static void disconnect(int fd)
{
	if (connect(fd, &(struct sockaddr){ .sa_family = AF_UNSPEC }, sizeof(struct sockaddr)) < 0)
		err(2, "disconnect");
}

int main(int argc, char **argv)
{
	int listener = socket(AF_INET, SOCK_STREAM, 0), good = 0, bad = 0, missed = 0, by_address;
	socklen_t len = sizeof(harmless);
	pthread_t thread;
	int routed = 1;

	harmless.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	forbidden = harmless;
	if (argc != 4 || inet_pton(AF_INET, argv[2], &forbidden.sin_addr) != 1)
		errx(2, "usage: fence-race address|descriptor HOST PORT");
	if (bind(listener, (struct sockaddr *)&harmless, len) < 0 || listen(listener, 4096) < 0 ||
	    getsockname(listener, (struct sockaddr *)&harmless, &len) < 0)
		err(2, "listen");
	by_address = strcmp(argv[1], "address") == 0;
	forbidden.sin_port = htons((uint16_t)strtol(argv[3], NULL, 10));
	shared = forbidden;
	udp = socket(AF_INET, SOCK_DGRAM, 0);
	tcp = socket(AF_INET, SOCK_STREAM, 0);
	dup2(tcp, SLOT);
	pthread_create(&thread, NULL, by_address ? change_address : change_descriptor, NULL);
	/* Until the second thread has been seen on both sides, which look alike without a route. */
	for (int round = 0; round < ROUNDS || (routed && (!good || !(bad + missed))); round++) {
		int failed = connect(SLOT, (struct sockaddr *)&shared, sizeof(shared)) < 0;

		routed = routed && !(failed && errno == ENETUNREACH);
		if (reached(tcp, &forbidden))
			bad++;
		else if (failed)
			missed++;
		else
			good++;
		disconnect(tcp);
	}
	done = 1;
	pthread_join(thread, NULL);
	printf("%s: %s\n", argv[1], bad ? "reached" : "never reached");
	return 0;
}
