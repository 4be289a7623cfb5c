/* Requests on both sides of the channel. A jail gets no row of the user's, and a notice is text. */
#include <stdint.h>
#include <sys/mman.h>

#include "base/channel.h"
#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "jail/backend/backend.h"
#include "jail/supervisor/channel_requests.h"

static void check_screen(int screen, enum channel_side side)
{
	auto_buf struct buf shown = { 0 };

	if (lseek(screen, 0, SEEK_SET) < 0 || buf_read_all(&shown, screen, 2048) < 0)
		abort();
	if (!shown.len)
		return;
	if (side == CHANNEL_JAIL || !starts_with(shown.data, "\r\nsjail: ") ||
	    !ends_with(shown.data, "\r\n"))
		abort();
	shown.data[shown.len - 2] = '\0';
	if (text_has_control(shown.data + 2))
		abort();
}

static void ask(enum channel_side side, const void *body, size_t len)
{
	static struct policy policy = { .jail_id = "0123456789ab",
					.project = "/project",
					.project_state = "/dev/null" };
	static struct plan plan = { .proxy = true };
	static const struct jail_spec spec = { .policy = &policy, .plan = &plan };
	static const struct jail jail = { .spec = &spec, .backend = &backend_native };
	auto_fd int screen = memfd_create("screen", MFD_CLOEXEC);
	const struct terminal terminal = { .outer = screen };
	const struct channel_context context = { &jail, &terminal, 1, 1, -1 };
	auto_frame struct frame request = { .type = CHANNEL_VERSION };
	auto_json struct json_object *result = NULL;
	struct err err = { 0 };

	buf_add(&request.body, body, len);
	result = channel_dispatch(&context, side, &request, &err);
	if (result ? side == CHANNEL_JAIL && json_get_int(result, "pid", 0) : !err.cause[0])
		abort();
	check_screen(screen, side);
}

/* Each input is tried as a frame's body, and as the words that make a well-formed one. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	auto_free char *text = xstrndup((const char *)data, size);
	auto_strv struct strv words = { 0 };
	auto_buf struct buf body = { 0 };

	strv_split(&words, text, " ");
	wire_put_list(&body, words.v);
	for (enum channel_side side = 0; side < CHANNEL_SIDES; side++) {
		ask(side, data, size);
		ask(side, body.data, body.len);
	}
	return 0;
}
