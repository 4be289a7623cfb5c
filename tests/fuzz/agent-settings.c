/* An agent's settings, in each format. */
#include <stdint.h>

#include "base/mem.h"
#include "plan/agent/redact.h"
#include "policy/profile.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_free char *text = xstrndup((const char *)data, size);
	auto_buf struct buf out = { 0 };
	auto_strv struct strv env = { 0 };
	struct err err;
	auto_json struct json_object *value = json_parse((const char *)data, size, &err);

	redact_json(value);
	(void)redact_toml(&out, text);
	redact_lines(&out, text);
	redact_prose(&out, text);
	profile_parse_dotenv(text, &env);
	return 0;
}
