/*
 * Two rules and a host, a line each. A rule that covers another must match all that it does.
 * With a method and a path on two more lines, it must also permit all that the other does.
 */
#include "policy/hostrule.h"
#include "base/mem.h"
#include "base/text.h"

static bool permits(const struct hostrule *rule, const struct limited_request *request)
{
	return !rule->limit || request_limit_permits(rule->limit, request);
}

static void check_request(const struct limited_request *request)
{
	auto_free char *path = request_path(request->target);
	auto_free char *limit = request_limit_for(request);

	if (path && (strstr(path, "/../") || strstr(path, "%2F..%2F") || ends_with(path, "/..")))
		abort();
	/* What a refusal suggests must help. */
	if (limit && !request_limit_permits(limit, request))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_free char *text = xstrndup((const char *)data, size);
	auto_strv struct strv lines = { 0 };
	struct hostrule outer, inner;
	unsigned int port = 443;
	struct host host;
	struct err err;

	strv_split(&lines, text, "\n");
	if (lines.n < 3 || hostrule_parse_allow(&outer, lines.v[0], &err) < 0 ||
	    hostrule_parse_allow(&inner, lines.v[1], &err) < 0 ||
	    host_parse_port(&host, &port, lines.v[2], &err) < 0)
		return 0;
	if (hostrule_covers(lines.v[0], lines.v[1]) && hostrule_matches(&inner, &host, port) &&
	    !hostrule_matches(&outer, &host, port))
		abort();
	if (lines.n >= 5) {
		const struct limited_request request = { lines.v[3], lines.v[4], size % 2, false };

		check_request(&request);
		if (hostrule_covers(lines.v[0], lines.v[1]) && permits(&inner, &request) &&
		    !permits(&outer, &request))
			abort();
	}
	return 0;
}
