#include "fence/pmix.h"

#include <sys/stat.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "fence/pmix_screen.h"
#include "fence/pump.h"
#include "fence/reach.h"

struct client {
	struct pmix_screen screen;
	struct err refusal;
};

int pmix_close_side_door(char *const *env, struct err *err)
{
	const char *uri = env_get(env, "PMIX_SERVER_URI"); /* JOB:RANK:PATH */
	const char *colon = uri ? strstr(uri, ":/") : NULL;
	struct stat st;

	if (colon && lstat(colon + 1, &st) == 0 && S_ISSOCK(st.st_mode) && unlink(colon + 1) < 0)
		return err_errno(err, "cannot remove PMIx's socket %s", colon + 1);
	return 0;
}

/* A URI is JOB.RANK;tcp4://ADDRESS:PORT, or tcp6 with the address in brackets or without. */
static bool uri_names(const char *uri, const struct address *address, unsigned int port)
{
	const char *start = strstr(uri, "://"), *end = strrchr(uri, ':');
	auto_free char *host = NULL;
	unsigned long long number;
	struct address named;

	if (!start || end == start || !text_to_uint(end + 1, UINT16_MAX, &number) || number != port)
		return false;
	start += strlen("://");
	if (*start == '[' && end[-1] == ']')
		start++, end--;
	host = xstrndup(start, (size_t)(end - start));
	return address_parse(&named, host) && address_equal(&named, address);
}

bool pmix_is_server(char *const *env, const struct address *address, unsigned int port)
{
	for (char *const *entry = env; entry && *entry; entry++)
		if (starts_with(*entry, "PMIX_SERVER_URI") && uri_names(*entry, address, port))
			return true;
	return false;
}

static bool screen(void *context, unsigned char *data, size_t len)
{
	struct client *client = context;

	return pmix_screen(&client->screen, data, len, &client->refusal) == 0;
}

void pmix_serve(const struct fence_spec *spec, int client, const struct address *address,
		unsigned int port)
{
	static atomic_int encoding;
	struct client state = { .screen.server_encoding = &encoding };
	auto_fd int server = socket(address->family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr_storage name;
	socklen_t len = address_to_socket(address, port, &name);

	if (server >= 0 && connect(server, (struct sockaddr *)&name, len) == 0)
		pump(client, server, screen, &state);
	if (state.refusal.cause[0])
		reach_audit(spec, "socket", "PMIx", state.refusal.cause);
	pmix_screen_free(&state.screen);
}
