/*
 * Runs outside the jail. Any host can send the datagram, so nothing of it is used but one number.
 * It reads "sjail-worker-1 JAIL JOB".
 */
#include "fence/worker_alert.h"

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "fence/directory.h"

#define HEADER "sjail-worker-1 %s "
#define DATAGRAM_MAX 64
/* Below the kernel's ephemeral ports. The jail takes the first of its choices that is free. */
#define FIRST_PORT 20000
#define PORT_COUNT 10000
#define CHOICES 3

static unsigned int port_of(const struct policy *policy, unsigned int choice)
{
	return FIRST_PORT +
	       (unsigned int)((strtoull(policy->jail_id, NULL, 16) >> (16 * choice)) % PORT_COUNT);
}

void worker_alert_send(const struct policy *policy, const char *job)
{
	auto_free char *text = xasprintf(HEADER "%s", policy->jail_id, job);
	auto_places struct places host = { 0 };
	struct sockaddr_storage to;

	places_add_resolved(&host, policy->submit_host, 0);
	places_each(place, &host)
	{
		auto_fd int fd = socket(place->address.family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

		for (unsigned int i = 0; fd >= 0 && i < CHOICES; i++) {
			socklen_t len = address_to_socket(&place->address, port_of(policy, i), &to);

			(void)sendto(fd, text, strlen(text), MSG_DONTWAIT, (struct sockaddr *)&to,
				     len);
		}
	}
}

static int listen_with(const struct policy *policy, int family)
{
	auto_fd int fd = socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	const struct address any = { .family = family };
	struct sockaddr_storage name;

	if (family == AF_INET6)
		(void)setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){ 0 }, sizeof(int));
	for (unsigned int i = 0; fd >= 0 && i < CHOICES; i++) {
		socklen_t len = address_to_socket(&any, port_of(policy, i), &name);

		if (bind(fd, (struct sockaddr *)&name, len) == 0)
			return take_fd(&fd);
	}
	return -1;
}

int worker_alert_listen(const struct policy *policy)
{
	int fd = listen_with(policy, AF_INET6);

	return fd >= 0 ? fd : listen_with(policy, AF_INET);
}

unsigned long long worker_alert_receive(const struct policy *policy, int socket)
{
	auto_free char *header = xasprintf(HEADER, policy->jail_id);
	char text[DATAGRAM_MAX + 1] = { 0 };
	unsigned long long job;

	if (recv(socket, text, DATAGRAM_MAX, 0) <= 0 || !starts_with(text, header) ||
	    !text_to_uint(text + strlen(header), UINT32_MAX, &job))
		return 0;
	return job;
}
