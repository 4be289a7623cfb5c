#include "plan/prompt.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"

#define RC_BYTES_MAX (1U << 20)
/* It runs before each prompt, and so after every file that sets one. */
#define MARK "[[ ${PS1-} == *\"(sjail) \"* ]] || PS1=\"(sjail) ${PS1-}\""

/* From bash 5.1 the hooks are an array, of which an assignment replaces only the first. */
static const char bash_hook[] = "if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 501)); then\n"
				"\tPROMPT_COMMAND[99]='" MARK "'\n"
				"else\n"
				"\tPROMPT_COMMAND=${PROMPT_COMMAND-}$'\\n''" MARK "'\n"
				"fi\n";

/* It moves itself behind a theme's hook, which may build the prompt afresh. */
static const char zsh_hook[] =
	"_sjail_prompt() {\n"
	"\temulate -L zsh\n"
	"\t" MARK "\n"
	"\tprecmd_functions=(${precmd_functions:#_sjail_prompt} _sjail_prompt)\n"
	"}\n"
	"precmd_functions+=(_sjail_prompt)\n";

void draft_prompt(struct draft *draft)
{
	static const char *const files[][3] = {
		{ "/etc/bash.bashrc", "BASH", bash_hook },
		{ "/etc/bashrc", "BASH", bash_hook },
		{ "/etc/zsh/zshrc", "ZSH", zsh_hook },
		{ "/etc/zshrc", "ZSH", zsh_hook },
	};

	for (size_t i = 0; i < ARRAY_LEN(files); i++) {
		auto_buf struct buf text = { 0 };

		if (file_read(AT_FDCWD, files[i][0], &text, RC_BYTES_MAX) < 0)
			continue;
		buf_addf(&text, "\n# Added by sjail.\nif [ -n \"${%s_VERSION-}\" ]; then\n%sfi\n",
			 files[i][1], files[i][2]);
		draft_replace_file(draft, files[i][0], &text, "marks the prompt");
	}
}

void prompt_mark_shell(struct plan *plan, const struct policy *policy)
{
	const char *own = env_get(plan->env.v, "PROMPT_COMMAND");

	if (streq(path_base(policy->shell), "bash") && isatty(STDIN_FILENO))
		env_setf(&plan->env, "PROMPT_COMMAND", "%s%s" MARK, own ?: "", own ? "\n" : "");
}
