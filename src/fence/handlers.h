/* The fence's handlers. Each returns a result as call.h describes. */
#pragma once

#include "fence/call.h"
#include "fence/fence.h"

/* A connect(2), with the fence's own copies of its socket and address. */
struct connection {
	struct call *call;
	int socket;
	struct sockaddr_storage address;
	socklen_t len;
};

int connect_inet(const struct fence_spec *spec, struct connection *to);
int connect_unix(const struct fence_spec *spec, struct connection *to);
/* Connects to the address as it is. */
int connect_as_asked(struct connection *to);

/* socket(2) and socketpair(2) for datagrams, and the ioctls that name an interface. */
int make_socket(const struct fence_spec *spec, struct call *call);
int make_socket_pair(const struct fence_spec *spec, struct call *call);
int name_interface(const struct fence_spec *spec, struct call *call);

static inline const struct guard *spec_guard(const struct fence_spec *spec)
{
	return spec->hooks ? spec->hooks->guard : NULL;
}

/* Does the fence have Landlock keep the jail's Unix datagrams in? */
bool datagrams_use_landlock(const struct fence_spec *spec);
/* Does that, or the backend, keep them in? If not, the fence makes those sockets. */
bool datagrams_are_kept_in(const struct fence_spec *spec);
/* Is @socket in a network namespace that the jail made, or that was made for it? */
bool socket_is_walled_off(int socket);
