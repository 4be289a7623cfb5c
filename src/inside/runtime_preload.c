/*
 * Preloaded into every program of a jail that has containers, and idle in all but the runtimes. It
 * is a convenience and no wall: without it ch-run fails, because the jail refuses pivot_root.
 */
#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/layout.h"
#include "base/text.h"

#if defined(__x86_64__)
#define OWN_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define OWN_ARCH AUDIT_ARCH_AARCH64
#else
#define OWN_ARCH AUDIT_ARCH_PPC64LE /* on any other machine the filter matches nothing */
#endif

#define CH_RUN_OLD_ROOT "/dev"

static bool skips_pivot;

/* An image lacks sjail's libraries. Go reads the variables where exec put them, so edit in place.
 */
static void drop_our_libraries(char *list)
{
	char *kept = list;

	for (const char *at = list; *at;) {
		size_t length = strcspn(at, ": ");

		length += at[length] != '\0';
		if (!starts_with(at, INSIDE_LIBEXEC "/")) {
			memmove(kept, at, length);
			kept += length;
		}
		at += length;
	}
	*kept = '\0';
}

/*
 * ch-run enters the image, pivots, calls chroot(".") and unmounts the old root. The chroot alone
 * gives the same view. It calls syscall(), which a library cannot safely replace in every program,
 * so a filter answers instead: of two filters' errors the later one counts, and error 0 is success.
 */
static bool skip_pivot_root(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OWN_ARCH, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pivot_root, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { sizeof(code) / sizeof(code[0]), code };

	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

/* A release of ch-run that keeps its old root elsewhere fails here, and does not run astray. */
__attribute__((visibility("default"))) int umount2(const char *special_file, int flags)
{
	if (skips_pivot && flags == MNT_DETACH && streq(special_file, CH_RUN_OLD_ROOT))
		return 0;
	return (int)syscall(SYS_umount2, special_file, flags);
}

__attribute__((constructor)) static void adapt_runtime(void)
{
	const char *name = program_invocation_short_name;
	char *libraries = getenv("LD_PRELOAD");

	if (streq(name, "ch-run"))
		skips_pivot = skip_pivot_root();
	else if (!streq(name, "apptainer") && !streq(name, "singularity"))
		return;
	if (libraries)
		drop_our_libraries(libraries);
}
