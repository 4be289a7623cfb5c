/* OpenSSH's command line. Options for keys, ciphers and host checks mean nothing to a step. */
#include <fnmatch.h>
#include <strings.h>
#include <unistd.h>

#include "base/mem.h"
#include "base/text.h"
#include "inside/ssh/ssh.h"

#define LETTERS "+1246ab:c:e:fgi:kl:m:no:p:qstvxAB:CD:E:F:GI:J:KL:MNO:P:Q:R:S:TVw:W:XYy"

static void add_variables(struct ssh_call *call, const char *list, bool are_names)
{
	auto_strv struct strv words = { 0 };

	strv_split(&words, list, " \t");
	strv_each(word, &words) {
		if (!are_names)
			env_put(&call->env, *word);
		for (char **entry = environ; are_names && *entry; entry++) {
			auto_free char *name = env_name(*entry);

			if (fnmatch(*word, name, 0) == 0)
				env_put(&call->env, *entry);
		}
	}
}

static void take_letter(struct ssh_call *call, int letter, const char *value)
{
	call->no_stdin |= letter == 'n' || letter == 'f';
	call->background |= letter == 'f';
	call->subsystem |= letter == 's';
	if (letter == 't' || letter == 'T') {
		call->wants_terminal = letter == 't';
		call->no_terminal = letter == 'T';
	}
	if (letter == 'l' && !call->user)
		call->user = xstrdup(value);
	if (strchr("?GJQV", letter) || (letter == 'p' && !streq(value, "22")))
		call->for_real_ssh = true;
	if (strchr("DLMNORWw", letter))
		str_replace(&call->unsupported, xasprintf("-%c", letter));
}

static void take_setting(struct ssh_call *call, const char *setting)
{
	/* A NULL value stands for any. */
	static const struct {
		const char *key, *value;
		char letter;
	} same[] = {
		{ "User", NULL, 'l' },
		{ "Port", NULL, 'p' },
		{ "ProxyJump", NULL, 'J' },
		{ "HostName", NULL, 'J' },
		{ "LocalForward", NULL, 'L' },
		{ "RemoteForward", NULL, 'R' },
		{ "DynamicForward", NULL, 'D' },
		{ "StdinNull", "yes", 'n' },
		{ "RequestTTY", "yes", 't' },
		{ "RequestTTY", "force", 't' },
		{ "RequestTTY", "no", 'T' },
		{ "SessionType", "none", 'N' },
		{ "SessionType", "subsystem", 's' },
		{ "ForkAfterAuthentication", "yes", 'f' },
	};
	auto_free char *key = xstrndup(setting, strcspn(setting, "= \t"));
	const char *value = setting + strlen(key);
	bool sends = strcasecmp(key, "SendEnv") == 0;

	value += strspn(value, "= \t");
	for (size_t i = 0; i < ARRAY_LEN(same); i++)
		if (strcasecmp(key, same[i].key) == 0 &&
		    (!same[i].value || strcasecmp(value, same[i].value) == 0))
			take_letter(call, same[i].letter, value);
	if (strcasecmp(key, "SetEnv") == 0 && strpbrk(value, "\"'\\"))
		str_replace(&call->unsupported, xstrdup("SetEnv with quotes"));
	else if (sends || strcasecmp(key, "SetEnv") == 0)
		add_variables(call, value, sends);
	if (strcasecmp(key, "RemoteCommand") == 0 && strcasecmp(value, "none") != 0)
		str_replace(&call->command, xstrdup(value));
}

/* Returns the index of the first word after the options. */
static int take_options(struct ssh_call *call, int argc, char **argv)
{
	int letter;

	optind = opterr = 0;
	while ((letter = getopt(argc, argv, LETTERS)) != -1) {
		if (letter == 'o')
			take_setting(call, optarg);
		else
			take_letter(call, letter, optarg);
	}
	return optind;
}

static void take_destination(struct ssh_call *call, const char *text)
{
	bool is_url = starts_with(text, "ssh://");
	const char *at;

	text += is_url ? strlen("ssh://") : 0;
	at = strrchr(text, '@');
	if (at && !call->user)
		call->user = xstrndup(text, (size_t)(at - text));
	call->host = xstrdup(at ? at + 1 : text);
	if (is_url && ends_with(call->host, ":22"))
		*strrchr(call->host, ':') = '\0';
}

void ssh_call_parse(struct ssh_call *call, int argc, char **argv)
{
	auto_strv struct strv words = { 0 };
	int next = take_options(call, argc, argv);

	if (next >= argc) {
		call->for_real_ssh = true;
		return;
	}
	take_destination(call, argv[next]);
	/* Options may follow the host too, unless "--" came before it. */
	next += streq(argv[next - 1], "--") ? 1 : take_options(call, argc - next, argv + next);
	strv_extend(&words, argv + next);
	if (words.n)
		str_replace(&call->command, strv_join(&words, " "));
}

void ssh_call_free(struct ssh_call *call)
{
	free(call->host);
	free(call->user);
	free(call->command);
	free(call->unsupported);
	strv_free(&call->env);
}
