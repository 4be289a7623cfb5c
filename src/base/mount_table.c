#include "base/mount_table.h"

#include <fcntl.h>
#include <stdint.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"

#define TABLE_BYTES_MAX (256U << 20)

void mount_table_free(struct mount_table *table)
{
	free(table->rows);
	buf_free(&table->text);
	*table = (struct mount_table){ 0 };
}

/* The kernel writes space, tab, newline and backslash as three octal digits. */
static const char *next_field(char **line)
{
	char *field = strsep(line, " "), *to = field;

	if (!field)
		return "";
	for (const char *from = field; *from; from++) {
		if (from[0] == '\\' && from[1] && from[2] && from[3]) {
			*to++ = (char)((from[1] & 3) << 6 | (from[2] & 7) << 3 | (from[3] & 7));
			from += 3;
		} else {
			*to++ = *from;
		}
	}
	*to = '\0';
	return field;
}

static void add_row(struct mount_table *table, char *line)
{
	struct mount_row row = { 0 };

	if (!text_to_uint(next_field(&line), UINT64_MAX, &row.id))
		return;
	/* The parent, the device and the root come first. */
	for (int field = 0; field < 4; field++)
		row.point = next_field(&line);
	while (line && !streq(next_field(&line), "-"))
		continue;
	row.type = next_field(&line);
	row.source = next_field(&line);
	row.options = next_field(&line);
	*ARRAY_PUSH(table->rows, table->count) = row;
}

int mount_table_read(struct mount_table *table, int fd)
{
	char *line;

	mount_table_free(table);
	if (lseek(fd, 0, SEEK_SET) < 0 || buf_read_all(&table->text, fd, TABLE_BYTES_MAX) < 0)
		return -1;
	for (char *rest = table->text.data; (line = strsep(&rest, "\n"));)
		add_row(table, line);
	return 0;
}

int mount_table_read_own(struct mount_table *table)
{
	auto_fd int fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -1 : mount_table_read(table, fd);
}

const struct mount_row *mount_table_at(const struct mount_table *table, const char *point)
{
	for (size_t i = table->count; i-- > 0;)
		if (streq(table->rows[i].point, point))
			return &table->rows[i];
	return NULL;
}
