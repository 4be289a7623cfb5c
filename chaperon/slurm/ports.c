#include "chaperon/slurm/ports.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"

#define CONF_FILE_MAX (64U << 20)
#define CONF_FILES_MAX 1024
#define PORT_MAX 65535

static bool add_ranges(const char *value, struct strv *ports)
{
	auto_strv struct strv ranges = { 0 };

	/* "70[01-09]" is a range too. */
	if (!*value || strchr(value + 1, '['))
		return false;
	strv_split(&ranges, value, "[,]");
	strv_each(range, &ranges) {
		char *dash = strchr(*range, '-');
		unsigned long long first, last;

		if (dash)
			*dash = '\0';
		if (!text_to_uint(*range, PORT_MAX, &first) ||
		    !text_to_uint(dash ? dash + 1 : *range, PORT_MAX, &last) || !first ||
		    last < first)
			return false;
		if (dash)
			strv_pushf(ports, "%llu-%llu", first, last);
		else
			strv_pushf(ports, "%llu", first);
	}
	return true;
}

bool ports_parse(const char *text, struct strv *ports, struct strv *includes)
{
	auto_strv struct strv lines = { 0 };

	strv_split(&lines, text, "\n");
	strv_each(line, &lines) {
		auto_strv struct strv words = { 0 };

		(*line)[strcspn(*line, "#")] = '\0';
		strv_split(&words, *line, " \t\r\"=");
		if (words.n > 1 && strcasecmp(words.v[0], "include") == 0)
			strv_push(includes, words.v[1]);
		strv_each(word, &words)
			if (strcasecmp(*word, "Port") == 0 &&
			    !(word[1] && add_ranges(word[1], ports)))
				return false;
	}
	return true;
}

bool ports_from_file(const char *path, struct strv *ports)
{
	auto_free char *dir = path_parent(path);
	auto_strv struct strv files = { 0 };

	strv_push(&files, path_base(path));
	for (size_t i = 0; i < files.n; i++) {
		auto_free char *file = path_join(dir, files.v[i]);
		auto_buf struct buf text = { 0 };

		if (i == CONF_FILES_MAX || file_read(AT_FDCWD, file, &text, CONF_FILE_MAX) < 0 ||
		    !ports_parse(buf_str(&text), ports, &files))
			return false;
	}
	return true;
}
