#include "chaperon/grammar/scan.h"

#include <stdio.h>

#include "base/buf.h"
#include "base/mem.h"
#include "base/text.h"

/* getopt_long() returns this plus an index for a name, and 1 for an operand. */
#define FIRST_NAME 256
#define OPERAND 1

static struct option *long_options(const struct scanner *scanner)
{
	struct option *table = xcalloc(scanner->count + 1, sizeof(*table));
	struct option *next = table;

	for (size_t i = 0; i < scanner->count; i++) {
		const struct scan_option *option = &scanner->options[i];
		size_t first = 0;

		if (!option->name)
			continue;
		/* A prefix of several names is not ambiguous if they all return one value. */
		while (scanner->options[first].row != option->row)
			first++;
		*next++ = (struct option){ option->name, option->has_arg, NULL,
					   FIRST_NAME + (int)first };
	}
	return table;
}

static char *short_options(const struct scanner *scanner)
{
	struct buf letters = { 0 };

	/* With either mark, getopt leaves argv in order and ignores POSIXLY_CORRECT. */
	buf_add_char(&letters, scanner->stop_at_operand ? '+' : '-');
	for (size_t i = 0; i < scanner->count; i++) {
		const struct scan_option *option = &scanner->options[i];

		if (!option->letter)
			continue;
		buf_add_char(&letters, option->letter);
		if (option->has_arg != no_argument)
			buf_add_str(&letters, option->has_arg == optional_argument ? "::" : ":");
	}
	return buf_take(&letters);
}

static const void *row_of(const struct scanner *scanner, int code)
{
	size_t i = 0;

	if (code >= FIRST_NAME)
		return scanner->options[code - FIRST_NAME].row;
	while (scanner->options[i].letter != (char)code)
		i++;
	return scanner->options[i].row;
}

/* One call of getopt_long(), with what it prints in @complaint, which the caller frees. */
static int next_option(const struct strv *argv, const char *letters, const struct option *names,
		       char **complaint)
{
	FILE *real_stderr = stderr;
	size_t len = 0;
	FILE *capture = open_memstream(complaint, &len);
	int code;

	if (!capture)
		abort();
	stderr = capture;
	opterr = 1;
	code = getopt_long((int)argv->n, argv->v, letters, names, NULL);
	stderr = real_stderr;
	if (fclose(capture) != 0)
		abort();
	if (len > 0 && (*complaint)[len - 1] == '\n')
		(*complaint)[len - 1] = '\0';
	return code;
}

static const char *const pyxis_options[] = {
	"--container-image*",
	"--container-name*",
	"--container-mount*",
	"--container-workdir*",
	"--container-save*",
	"--container-en*",
	"--container-writable",
	"--container-readonly",
	"--container-remap-root",
	"--no-container-*",
	NULL,
};

static int refuse_pyxis(const char *word, struct err *err)
{
	err_set(err, "%.*s is refused: pyxis would start a runtime outside the sandbox",
		(int)strcspn(word, "="), word);
	return err_remedy(err,
			  "start sjail with --containers, and run apptainer or ch-run in the job");
}

int scan_args(const struct scanner *scanner, char *const *args, struct strv *operands,
	      struct err *err)
{
	auto_free struct option *names = long_options(scanner);
	auto_free char *letters = short_options(scanner);
	const char *hint = scanner->usage_hint;
	auto_strv struct strv argv = { 0 };

	strv_push(&argv, scanner->client);
	strv_extend(&argv, args);
	optind = 0;
	for (;;) {
		auto_free char *complaint = NULL;
		int code = next_option(&argv, letters, names, &complaint);
		int result;

		if (*complaint && text_matches(argv.v[optind - 1], pyxis_options))
			return refuse_pyxis(argv.v[optind - 1], err);
		if (*complaint)
			return err_verbatim(err, scanner->usage_status, "%s%s%s", complaint,
					    hint ? "\n" : "", hint ? hint : "");
		if (code == -1)
			break;
		if (code == OPERAND) {
			strv_push(operands, optarg);
			continue;
		}
		result = scanner->found(row_of(scanner, code), optarg, scanner->context, err);
		if (result != 0)
			return result;
	}
	strv_extend(operands, argv.v + optind);
	return 0;
}
