/*
 * fence-signals ROUNDS
 *
 * Makes sockets, listens and connects under a 1 kHz timer whose handler does not restart calls.
 */
#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

#define FDS_SEEN 1024

static volatile sig_atomic_t signalled;

static void note_signal(int number)
{
	signalled = number;
}

static int count_descriptors(void)
{
	int count = 0;

	for (int fd = 0; fd < FDS_SEEN; fd++)
		count += !close(dup(fd));
	return count;
}

/* The kernel itself may interrupt a TCP connect. The connection then goes on. */
static bool connects(int fd, struct sockaddr *address, socklen_t len)
{
	struct sockaddr_storage peer;

	if (connect(fd, address, len) < 0 &&
	    (errno != EINTR || address->sa_family != AF_INET ||
	     TEMP_FAILURE_RETRY(poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, -1)) < 0))
		return false;
	return getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){ sizeof(peer) }) == 0;
}

static bool stream_works(void *address, socklen_t len)
{
	struct sockaddr *name = address;
	int server = socket(name->sa_family, SOCK_STREAM, 0);
	int client = socket(name->sa_family, SOCK_STREAM, 0);
	bool worked = bind(server, name, len) == 0 && listen(server, 1) == 0 &&
		      getsockname(server, name, &len) == 0 && connects(client, name, len);

	close(server);
	close(client);
	return worked;
}

static bool round_works(void)
{
	struct sockaddr_in tcp = { .sin_family = AF_INET,
				   .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct sockaddr_un local = { AF_UNIX, "/tmp/fence-signals.socket" };
	int udp = socket(AF_INET, SOCK_DGRAM, 0), ends[2] = { -1, -1 };
	bool worked = udp >= 0 && socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0 &&
		      ends[0] == udp + 1 && ends[1] == udp + 2 && stream_works(&tcp, sizeof(tcp)) &&
		      stream_works(&local, sizeof(local));

	unlink(local.sun_path);
	close(udp);
	close(ends[0]);
	close(ends[1]);
	return worked;
}

int main(int argc, char **argv)
{
	const struct itimerval timer = { { 0, 1000 }, { 0, 1000 } };
	long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 0, good = 0;
	int before = count_descriptors();

	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = note_signal }, NULL);
	setitimer(ITIMER_REAL, &timer, NULL);
	for (long i = 0; i < rounds; i++)
		good += round_works();
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	printf("%ld of %ld rounds as usual, %d descriptors leaked, %s signals\n", good, rounds,
	       count_descriptors() - before, signalled ? "under" : "without");
	return 0;
}
