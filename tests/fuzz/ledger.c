/* The ledger's records, and the WorkDir by which it knows a job. */
#include "job/ledger.h"

#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct policy policy = { .jail_id = "0123456789ab",
					      .state_dir = "/s",
					      .project_state = "/s/projects/p" };
	auto_free char *text = xstrndup((const char *)data, size);
	struct ledger_record record = { 0 };
	struct err err;
	auto_json struct json_object *stored = json_parse((const char *)data, size, &err);

	if (stored)
		ledger_record_parse(&record, stored, &err);
	ledger_record_free(&record);
	if (ledger_entry_length(&policy, (const char *)data, size) > size)
		abort();
	if (ledger_owner(&policy, text) >= OWNER_PROJECT) {
		auto_free char *clean = path_clean(text);

		if (!streq(clean, text) || !starts_with(text, "/s/projects/p/jobs/"))
			abort();
	}
	return 0;
}
