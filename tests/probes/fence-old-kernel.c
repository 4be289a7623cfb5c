/* Runs a command as if on Linux 5.9: the fence's newer flags give EINVAL. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define NO_FLAG(call, flag)                                                       \
	LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3), LOAD(args[1]), \
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, flag, 0, 1),                 \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL)

int main(int argc, char **argv)
{
	struct sock_filter code[] = {
		NO_FLAG(SYS_seccomp, 1 << 5),	 /* SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV */
		NO_FLAG(SYS_pidfd_open, O_EXCL), /* PIDFD_THREAD */
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { sizeof(code) / sizeof(code[0]), code };

	if (argc < 2 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
		errx(2, "usage: fence-old-kernel COMMAND...");
	execvp(argv[1], argv + 1);
	err(127, "%s", argv[1]);
}
