/*
 * Seccomp programs from tables, for the filters that lie on a start's path. libseccomp's compiler
 * takes longer than the rest of a start, and cannot say "the first row that matches".
 */
#pragma once

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <stdint.h>

#include "base/buf.h"

#if defined(__x86_64__)
#define BPF_ARCH_MAIN AUDIT_ARCH_X86_64
#define BPF_ARCH_32_BIT AUDIT_ARCH_I386
#elif defined(__aarch64__) && defined(__AARCH64EL__)
#define BPF_ARCH_MAIN AUDIT_ARCH_AARCH64
#define BPF_ARCH_32_BIT AUDIT_ARCH_ARM
#else
#error "the seccomp filters are written for x86-64 and little-endian AArch64"
#endif

#define BPF_ALLOW SECCOMP_RET_ALLOW
#define BPF_FAIL(errnum) (SECCOMP_RET_ERRNO | (uint32_t)(errnum))

/* It sees an argument's low half only, so it suits those of which the kernel ignores the rest. */
struct bpf_test {
	uint32_t arg, mask, value; /* a mask of 0 ends a list */
};

/* clang-format off */
#define ARG_IS(arg, value) { arg, ~0U, value }
#define ARG_HAS(arg, bits) { arg, bits, bits }
#define ARG_LACKS(arg, bits) { arg, bits, 0 }
#define ARG_SOCKET_TYPE(type) { 1, 0xf, type }
/* clang-format on */

#define BPF_TESTS_MAX 3

/* If all its tests hold, the call gets @action. */
struct bpf_row {
	uint32_t call, action;
	struct bpf_test tests[BPF_TESTS_MAX];
};

/* The rules of one ABI. The first that matches decides, and a call that matches none is allowed. */
struct bpf_rules {
	struct bpf_rule *v;
	size_t n;
};

void bpf_add(struct bpf_rules *rules, const struct bpf_row *row);
void bpf_add_range(struct bpf_rules *rules, uint32_t first, uint32_t last, uint32_t action);
void bpf_rules_free(struct bpf_rules *rules);
#define auto_bpf_rules __attribute__((cleanup(bpf_rules_free)))

/* Appends the program to the empty @program. The calls of any third ABI fail with ENOSYS. */
void bpf_assemble(struct buf *program, const struct bpf_rules *main_abi,
		  const struct bpf_rules *abi_32_bit);
/* Puts the calling thread, which needs no_new_privs, under it. Returns as seccomp(2) does. */
int bpf_load(const struct buf *program, unsigned int flags);
