/* Runs outside the jail, on a file of the project's state. A key may hold text that a jail chose.
 */
#include "run/told.h"

#include <fcntl.h>
#include <string.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"

#define TOLD_FILE "told.json"
#define TOLD_VERSION 1
#define TOLD_KEYS_MAX 2048 /* past it, the oldest are news again */
#define TOLD_BYTES_MAX (64U << 20)

bool told_has(struct told *told, const char *key)
{
	if (!told->loaded) {
		auto_free char *path = path_join(told->policy->project_state, TOLD_FILE);
		auto_json struct json_object *record = NULL;
		auto_buf struct buf text = { 0 };
		struct err ignored;

		told->loaded = true;
		if (file_read(AT_FDCWD, path, &text, TOLD_BYTES_MAX) == 0)
			record = json_parse(buf_str(&text), text.len, &ignored);
		if (json_get_int(record, "version", 0) == TOLD_VERSION)
			json_get_strv(record, "told", &told->keys);
	}
	return strv_has(&told->keys, key);
}

bool told_add(struct told *told, const char *key)
{
	if (told_has(told, key))
		return false;
	if (told->keys.n >= TOLD_KEYS_MAX)
		strv_remove(&told->keys, 0);
	strv_push(&told->keys, key);
	told->changed = true;
	return true;
}

void told_finish(struct told *told)
{
	if (told->changed) {
		auto_free char *path = path_join(told->policy->project_state, TOLD_FILE);
		auto_json struct json_object *record = json_object_new_object();
		const char *text;

		json_add_int(record, "version", TOLD_VERSION);
		json_add_strv(record, "told", &told->keys);
		text = json_text(record);
		(void)file_replace(AT_FDCWD, path, text, strlen(text), 0600);
	}
	strv_free(&told->keys);
}
