/* Two rules and a host, a line each. A rule that covers another must match all that it does. */
#include "policy/hostrule.h"
#include "base/mem.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_free char *text = xstrndup((const char *)data, size);
	auto_strv struct strv lines = { 0 };
	struct hostrule outer, inner;
	unsigned int port = 443;
	struct host host;
	struct err err;

	strv_split(&lines, text, "\n");
	if (lines.n < 3 || hostrule_parse(&outer, lines.v[0], &err) < 0 ||
	    hostrule_parse(&inner, lines.v[1], &err) < 0 ||
	    host_parse_port(&host, &port, lines.v[2], &err) < 0)
		return 0;
	if (hostrule_covers(lines.v[0], lines.v[1]) && hostrule_matches(&inner, &host, port) &&
	    !hostrule_matches(&outer, &host, port))
		abort();
	return 0;
}
