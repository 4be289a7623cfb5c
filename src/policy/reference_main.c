/* Prints the table of keys for the manual; see update-docs in Local.am. */
#include "base/fd.h"
#include "base/text.h"
#include "policy/reference.h"

int main(int argc, char **argv)
{
	auto_buf struct buf out = { 0 };

	if (argc == 2 && streq(argv[1], "man"))
		reference_man(&out);
	else
		reference_markdown(&out);
	return fd_write_all(STDOUT_FILENO, out.data, out.len) < 0;
}
