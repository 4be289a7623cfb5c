/* Runs outside, on the site's own programs. Every offset in a file is checked all the same. */
#include "plan/builtin_paths.h"

#include <elf.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"

#define SECTION_BYTES_MAX (16 << 20)
#define LOADER_CACHE "/etc/ld.so.cache"

static bool read_at(int fd, void *data, size_t len, uint64_t offset)
{
	return pread(fd, data, len, (off_t)offset) == (ssize_t)len;
}

static void read_bytes(int fd, const Elf64_Shdr *section, struct buf *out)
{
	if (section->sh_size <= SECTION_BYTES_MAX &&
	    read_at(fd, buf_reserve(out, section->sh_size), section->sh_size, section->sh_offset))
		buf_commit(out, section->sh_size);
}

/* Leaves @out empty unless @binary is an ELF file with the section @name. */
static void read_section(const char *binary, const char *name, struct buf *out)
{
	auto_fd int fd = open(binary, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	auto_free Elf64_Shdr *sections = NULL;
	auto_buf struct buf names = { 0 };
	Elf64_Ehdr head;

	if (fd < 0 || !read_at(fd, &head, sizeof(head), 0) ||
	    memcmp(head.e_ident, ELFMAG, SELFMAG) != 0 || head.e_ident[EI_CLASS] != ELFCLASS64 ||
	    head.e_shstrndx >= head.e_shnum)
		return;
	sections = xcalloc(head.e_shnum, sizeof(*sections));
	if (!read_at(fd, sections, head.e_shnum * sizeof(*sections), head.e_shoff))
		return;
	read_bytes(fd, &sections[head.e_shstrndx], &names);
	for (size_t i = 0; i < head.e_shnum; i++)
		if (sections[i].sh_name < names.len &&
		    streq(names.data + sections[i].sh_name, name))
			read_bytes(fd, &sections[i], out);
}

static void add_paths(const struct buf *strings, const char *part, struct strv *paths)
{
	const char *start = buf_str(strings), *end = start + strings->len;

	for (const char *at = start; (at = memmem(at, (size_t)(end - at), part, strlen(part)));
	     at += strlen(at)) {
		while (at > start && at[-1])
			at--;
		if (at[0] == '/' && !strpbrk(at, "% ") && !text_has_control(at) &&
		    !strv_has(paths, at))
			strv_push(paths, at);
	}
}

void builtin_paths(const char *binary, const char *part, struct strv *paths)
{
	auto_buf struct buf constants = { 0 };

	read_section(binary, ".rodata", &constants);
	add_paths(&constants, part, paths);
}

static void read_run_path(const char *binary, struct strv *directories)
{
	auto_buf struct buf dynamic = { 0 };
	auto_buf struct buf strings = { 0 };
	Elf64_Dyn entry;

	read_section(binary, ".dynamic", &dynamic);
	read_section(binary, ".dynstr", &strings);
	for (size_t at = 0; at + sizeof(entry) <= dynamic.len; at += sizeof(entry)) {
		memcpy(&entry, dynamic.data + at, sizeof(entry));
		if ((entry.d_tag == DT_RUNPATH || entry.d_tag == DT_RPATH) &&
		    entry.d_un.d_val < strings.len)
			strv_split(directories, strings.data + entry.d_un.d_val, ":");
	}
}

void builtin_libraries(const char *binary, const char *name, struct strv *libraries)
{
	auto_free char *origin = path_parent(binary), *part = xasprintf("/%s", name);
	auto_strv struct strv directories = { 0 };
	auto_strv struct strv found = { 0 };
	auto_buf struct buf cache = { 0 };

	read_run_path(binary, &directories);
	strv_each(directory, &directories) {
		bool relative =
			starts_with(*directory, "$ORIGIN") || starts_with(*directory, "${ORIGIN}");
		auto_free char *pattern =
			xasprintf("%s%s%s*", relative ? origin : "",
				  relative ? strchrnul(*directory, '/') : *directory, part);
		glob_t matches = { 0 };

		if (pattern[0] == '/' && glob(pattern, 0, NULL, &matches) == 0)
			strv_extend(&found, matches.gl_pathv);
		globfree(&matches);
	}
	if (file_read(AT_FDCWD, LOADER_CACHE, &cache, SECTION_BYTES_MAX) == 0)
		add_paths(&cache, part, &found);
	strv_each(path, &found) {
		auto_free char *real = realpath(*path, NULL);

		if (real && !strv_has(libraries, real))
			strv_push(libraries, real);
	}
}
