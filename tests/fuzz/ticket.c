/* Tickets, decoded and in a script, with the frozen policy in them. */
#include "job/ticket.h"
#include "policy/policy.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct ticket first = { 0 }, second = { 0 };
	auto_buf struct buf script = { 0 };
	struct policy policy = { 0 };
	struct err err;

	if (ticket_parse(&first, (const char *)data, size, &err) > 0) {
		policy_thaw(&policy, first.policy, &err);
		ticket_to_script(&first, &script);
		if (ticket_from_script(&second, script.data, script.len, &err) <= 0 ||
		    second.task_count != first.task_count)
			__builtin_trap();
	} else {
		ticket_from_script(&second, (const char *)data, size, &err);
	}
	policy_free(&policy);
	ticket_free(&first);
	ticket_free(&second);
	return 0;
}
