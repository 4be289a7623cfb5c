/* Tickets, decoded and in a script, with the frozen policy in them. */
#include "base/mem.h"
#include "base/text.h"
#include "job/summary.h"
#include "policy/policy.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct ticket first = { 0 }, second = { 0 };
	auto_buf struct buf script = { 0 };
	auto_strv struct strv env = { 0 };
	auto_free char *text = xstrndup((const char *)data, strnlen((const char *)data, size));
	struct policy policy = { 0 };
	struct err err;

	if (ticket_parse(&first, (const char *)data, size, &err) > 0) {
		policy_thaw(&policy, first.policy, &err);
		json_object_put(summary_of_ticket(&first, 0));
		str_replace(&first.nonce, xstrdup("0123"));
		if (!first.script)
			first.script = xstrdup(text);
		ticket_to_script(&first, &script);
		ticket_to_env(&first, &env);
		if (ticket_from_batch(&second, script.data, env.v, &err) <= 0 ||
		    !streq(second.script, first.script) || second.task_count != first.task_count)
			__builtin_trap();
	} else {
		ticket_from_script(&second, text, &err);
	}
	policy_free(&policy);
	ticket_free(&first);
	ticket_free(&second);
	return 0;
}
