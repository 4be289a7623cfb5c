/*
 * The monitor's requests. The input is a series of them, each as a type, a byte that chooses a well
 * formed start, a length, and fields. No secret may come back without the connection to its host.
 */
#include "tests/unit/proxy-monitor-fixture.h"

#define RUNS_PER_LOG 1000
#define WITH_DESCRIPTOR 0x80
#define AS_WORDS 0x40

static struct connection theirs;

static struct buf start_body(uint8_t choice)
{
	struct buf body = { 0 };

	switch (choice % 8) {
	case 1:
		return route_to(LOOPBACK, lab.ports[OTHER_HOST]);
	case 2:
		return showing(&theirs);
	case 3:
		return using(&theirs, LOGIN_CREDENTIAL, "GET", "/v1");
	case 4:
		return using(&theirs, LOGIN_CREDENTIAL, "POST", "/token");
	case 5:
		return using(&theirs, AWS_CREDENTIAL, "GET", "/");
	case 6:
		wire_put_int(&body, choice);
		return body;
	default:
		return body;
	}
}

static bool send_one(const uint8_t *head, const uint8_t *fields, size_t len)
{
	int fd = head[1] & WITH_DESCRIPTOR ? theirs.fd : -1;
	auto_frame struct frame answer = { 0 };
	auto_strv struct strv words = { 0 };
	struct buf body = start_body(head[1]);

	if (head[1] & AS_WORDS)
		strv_split_nul(&words, (const char *)fields, len);
	else
		buf_add(&body, fields, len);
	strv_each(word, &words)
		wire_put_str(&body, *word);
	if (request(head[0], body, fd, &answer) == HUNG_UP)
		return false;
	/* A fault may quote the request, which may hold any text. */
	need(answer.type == ANSWER_FAULT || fd >= 0 || !holds(&answer.body, "FAKE-"), NULL);
	return true;
}

static void tidy(void)
{
	static unsigned int runs;
	auto_free char *log = path_join(lab.policy.project_state, "audit");
	int fd;

	while ((fd = accept4(lab.listeners[OTHER_HOST], NULL, NULL, SOCK_CLOEXEC)) >= 0)
		close(fd);
	if (++runs % RUNS_PER_LOG == 0) {
		file_remove_tree(AT_FDCWD, log);
		lab_put("home/login", LOGIN);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	bool first = !lab.proxy.policy;

	if (first)
		lab_open();
	channel_open();
	if (first)
		theirs = connect_to(THEIR_HOST);
	while (size >= 3) {
		size_t len = data[2] < size - 3 ? data[2] : size - 3;

		if (!send_one(data, data + 3, len))
			break;
		data += 3 + len;
		size -= 3 + len;
	}
	channel_close();
	tidy();
	return 0;
}
