#include "plan/git_project_files.h"

#include "base/text.h"

/* clang-format off */
/*
 * These run only on the user's own command, or after the user has approved their contents. mise's
 * are not among them: it trusts a path, whatever is later written there.
 */
#define CODE_FILES ".envrc", ".pre-commit-config.yaml", ".husky", "lefthook.yml", ".lefthook.yml"

/* Tools act on the others without being asked, as soon as the user enters or opens the project. */
const char *const project_files[] = {
	".sjail.json", ".mise.toml", "mise.toml", ".hg/hgrc", ".sl/config", "lefthook-local.yml",
	".claude/settings.json", ".claude/settings.local.json", ".claude/hooks", ".mcp.json", ".codex",
	".gemini", ".cursor/hooks.json", ".cursor/mcp.json", ".github/hooks", ".opencode",
	"opencode.json", "opencode.jsonc", ".pi", ".aider.conf.yml",
	".vscode", ".idea", ".zed", ".devcontainer", ".dir-locals.el", ".exrc", ".nvim.lua",
	".nvimrc", ".vimrc", ".lazy.lua", ".helix", ".dir-locals-2.el",
	CODE_FILES, NULL,
};
/* clang-format on */

bool project_file_is_code(const char *name)
{
	static const char *const code_files[] = { CODE_FILES, NULL };

	return text_matches(name, code_files);
}
