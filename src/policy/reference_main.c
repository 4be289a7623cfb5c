/* Prints the table of keys for the manual; see update-docs in docs/Local.am. */
#include "base/fd.h"
#include "policy/reference.h"

int main(void)
{
	auto_buf struct buf out = { 0 };

	reference_markdown(&out);
	return fd_write_all(STDOUT_FILENO, out.data, out.len) < 0;
}
