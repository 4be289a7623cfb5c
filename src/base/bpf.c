/* An ABI's numbers fall into spans that share their rules, and the span is found by bisection. */
#include "base/bpf.h"

#include <errno.h>
#include <linux/filter.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/mem.h"

struct bpf_rule {
	struct bpf_row row;
	uint32_t last;
};

/* The code that decides on the calls from @first up to the next span. */
struct span {
	uint32_t first;
	struct buf code;
};

void bpf_add(struct bpf_rules *rules, const struct bpf_row *row)
{
	*ARRAY_PUSH(rules->v, rules->n) = (struct bpf_rule){ *row, row->call };
}

void bpf_add_range(struct bpf_rules *rules, uint32_t first, uint32_t last, uint32_t action)
{
	*ARRAY_PUSH(rules->v, rules->n) =
		(struct bpf_rule){ { .call = first, .action = action }, last };
}

void bpf_rules_free(struct bpf_rules *rules)
{
	free(rules->v);
	*rules = (struct bpf_rules){ 0 };
}

static void emit(struct buf *program, uint16_t code, size_t value, size_t yes, size_t no)
{
	const struct sock_filter instruction = { code, (uint8_t)yes, (uint8_t)no, (uint32_t)value };

	buf_add(program, &instruction, sizeof(instruction));
}

/* Appends "if the comparison holds, skip @block", then @block. */
static void emit_unless(struct buf *program, uint16_t comparison, uint32_t value,
			const struct buf *block)
{
	size_t length = block->len / sizeof(struct sock_filter);

	if (length <= UINT8_MAX) {
		emit(program, BPF_JMP | comparison | BPF_K, value, length, 0);
	} else {
		emit(program, BPF_JMP | comparison | BPF_K, value, 0, 1);
		emit(program, BPF_JMP | BPF_JA, length, 0, 0);
	}
	buf_add(program, block->data, block->len);
}

/* Falls through unless the row matches. Returns whether that can happen. */
static bool emit_row(struct buf *program, const struct bpf_row *row)
{
	size_t count = 0;

	while (count < BPF_TESTS_MAX && row->tests[count].mask)
		count++;
	for (size_t i = 0; i < count; i++) {
		const struct bpf_test *test = &row->tests[i];

		emit(program, BPF_LD | BPF_W | BPF_ABS,
		     offsetof(struct seccomp_data, args) + test->arg * sizeof(uint64_t), 0, 0);
		emit(program, BPF_ALU | BPF_AND | BPF_K, test->mask, 0, 0);
		emit(program, BPF_JMP | BPF_JEQ | BPF_K, test->value, 0, 3 * (count - i - 1) + 1);
	}
	emit(program, BPF_RET | BPF_K, row->action, 0, 0);
	return count > 0;
}

/* A call without tests never loads an argument, which lets the kernel cache its verdict. */
static void emit_verdict(struct buf *program, const struct bpf_rules *rules, uint32_t call)
{
	for (size_t i = 0; i < rules->n; i++)
		if (rules->v[i].row.call <= call && call <= rules->v[i].last &&
		    !emit_row(program, &rules->v[i].row))
			return;
	emit(program, BPF_RET | BPF_K, BPF_ALLOW, 0, 0);
}

/* The next number above @call at which a rule begins or has ended, or 0. */
static uint32_t next_edge(const struct bpf_rules *rules, uint32_t call)
{
	uint64_t next = (uint64_t)UINT32_MAX + 1;

	for (size_t i = 0; i < rules->n; i++) {
		const struct bpf_rule *rule = &rules->v[i];
		uint64_t edge = rule->row.call > call ? rule->row.call : (uint64_t)rule->last + 1;

		if (edge > call && edge < next)
			next = edge;
	}
	return (uint32_t)next;
}

static void emit_search(struct buf *program, const struct span *spans, size_t count)
{
	auto_buf struct buf lower = { 0 };
	size_t half = count / 2;

	if (count == 1) {
		buf_add(program, spans->code.data, spans->code.len);
		return;
	}
	emit_search(&lower, spans, half);
	emit_unless(program, BPF_JGE, spans[half].first, &lower);
	emit_search(program, spans + half, count - half);
}

static void emit_abi(struct buf *program, const struct bpf_rules *rules)
{
	auto_free struct span *spans = NULL;
	size_t count = 0;
	uint32_t call = 0;

	do {
		const struct buf *before = count ? &spans[count - 1].code : NULL;
		struct buf code = { 0 };

		emit_verdict(&code, rules, call);
		if (before && before->len == code.len && !memcmp(before->data, code.data, code.len))
			buf_free(&code);
		else
			*ARRAY_PUSH(spans, count) = (struct span){ call, code };
		call = next_edge(rules, call);
	} while (call);
	emit(program, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr), 0, 0);
	emit_search(program, spans, count);
	for (size_t i = 0; i < count; i++)
		buf_free(&spans[i].code);
}

void bpf_assemble(struct buf *program, const struct bpf_rules *main_abi,
		  const struct bpf_rules *abi_32_bit)
{
	auto_buf struct buf refusal = { 0 };
	auto_buf struct buf others = { 0 };

	emit(&refusal, BPF_RET | BPF_K, BPF_FAIL(ENOSYS), 0, 0);
	emit_unless(&others, BPF_JEQ, BPF_ARCH_32_BIT, &refusal);
	emit_abi(&others, abi_32_bit);
	emit(program, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch), 0, 0);
	emit_unless(program, BPF_JEQ, BPF_ARCH_MAIN, &others);
	emit_abi(program, main_abi);
}

int bpf_load(const struct buf *program, unsigned int flags)
{
	const struct sock_fprog whole = {
		.len = (unsigned short)(program->len / sizeof(struct sock_filter)),
		.filter = (struct sock_filter *)(void *)program->data,
	};

	/* Without SPEC_ALLOW, kernels before 5.16 slow the task down with a Spectre mitigation. */
	return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
			    flags | SECCOMP_FILTER_FLAG_SPEC_ALLOW, &whole);
}
