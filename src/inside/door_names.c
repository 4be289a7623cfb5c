/*
 * Host names through the fence's second door. libc's resolver connects where no library can come
 * between, so sjail-door.so is also a name service. libc finds it loaded already, by its soname.
 */
#include <errno.h>
#include <netdb.h>
#include <nss.h>
#include <stdalign.h>
#include <string.h>

#include "inside/door_client.h"

#define RESULTS struct hostent *entry, char *space, size_t size, int *error, int *host_error

EXPORTED enum nss_status by_name_and_family(const char *name, int family,
					    RESULTS) __asm__("_nss_sjail_gethostbyname2_r");
EXPORTED enum nss_status by_name(const char *name, RESULTS) __asm__("_nss_sjail_gethostbyname_r");
EXPORTED enum nss_status by_address(const void *address, socklen_t len, int family,
				    RESULTS) __asm__("_nss_sjail_gethostbyaddr_r");
/* Only glibc has it. */
int choose_services(const char *database, const char *services) __asm__("__nss_configure_lookup")
	__attribute__((weak, visibility("default")));

/* What a struct hostent points to. */
struct storage {
	char *list[DOOR_ADDRESSES_MAX + 1], *no_aliases;
	unsigned char addresses[DOOR_ADDRESSES_MAX][16];
	char name[sizeof(((struct door_request *)0)->name)];
};

static enum nss_status fail(enum nss_status status, int errnum, int host_errnum, int *error,
			    int *host_error)
{
	*error = errnum;
	*host_error = host_errnum;
	return status;
}

enum nss_status by_name_and_family(const char *name, int family, RESULTS)
{
	struct door_exchange exchange = { .request.call = DOOR_RESOLVE };
	size_t skip = -(uintptr_t)space % alignof(struct storage), count = 0;
	struct storage *kept = (void *)(space + skip);

	if (strlen(name) >= sizeof(kept->name))
		return fail(NSS_STATUS_NOTFOUND, ENOENT, HOST_NOT_FOUND, error, host_error);
	if (size < skip + sizeof(*kept))
		return fail(NSS_STATUS_TRYAGAIN, ERANGE, NETDB_INTERNAL, error, host_error);
	memcpy(exchange.request.name, name, strlen(name));
	if (door_ask(&exchange) != 0)
		return fail(NSS_STATUS_TRYAGAIN, EAGAIN, TRY_AGAIN, error, host_error);
	*kept = (struct storage){ 0 };
	memcpy(kept->name, name, strlen(name));
	for (size_t i = 0; i < DOOR_ADDRESSES_MAX; i++) {
		if (exchange.reply.addresses[i].family != family)
			continue;
		kept->list[count] =
			memcpy(kept->addresses[count], exchange.reply.addresses[i].bytes,
			       sizeof(kept->addresses[count]));
		count++;
	}
	if (!count)
		return fail(NSS_STATUS_NOTFOUND, ENOENT,
			    exchange.reply.addresses[0].family ? NO_DATA : HOST_NOT_FOUND, error,
			    host_error);
	*entry = (struct hostent){ kept->name, &kept->no_aliases, family,
				   family == AF_INET ? 4 : 16, kept->list };
	return NSS_STATUS_SUCCESS;
}

enum nss_status by_name(const char *name, RESULTS)
{
	return by_name_and_family(name, AF_INET, entry, space, size, error, host_error);
}

/* The fence has no reverse records. */
/* NOLINTNEXTLINE(readability-non-const-parameter): libc's signature */
enum nss_status by_address(const void *address, socklen_t len, int family, RESULTS)
{
	(void)address, (void)len, (void)family, (void)entry, (void)space, (void)size;
	return fail(NSS_STATUS_NOTFOUND, ENOENT, HOST_NOT_FOUND, error, host_error);
}

__attribute__((constructor)) static void become_name_service(void)
{
	int saved = errno;

	if (door_exists() && choose_services)
		choose_services("hosts", "files sjail");
	errno = saved;
}
