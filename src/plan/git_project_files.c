#include "plan/git_project_files.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "plan/host_path.h"
#include "plan/stand_ins.h"

/* In the project's state: for each such path, a file that holds its stand_in_mark(). */
#define WALLED_DIR "tracked-inside-v1"
#define MARK_MAX 256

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

static char *record_of(const struct policy *policy, const char *path)
{
	auto_free char *name = stand_in_name(path);

	return xasprintf("%s/" WALLED_DIR "/%s", policy->project_state, name);
}

static char *mark_now(const char *path)
{
	struct stat st;

	return resolve_lstat(path, &st) == 0 ? stand_in_mark(&st) : NULL;
}

void project_file_keep_walled(const struct policy *policy, const char *path)
{
	struct err ignored;
	auto_free char *dir = policy_state_subdir(policy, WALLED_DIR, &ignored);
	auto_free char *record = record_of(policy, path);
	auto_free char *mark = mark_now(path);

	if (dir && mark)
		(void)file_replace(AT_FDCWD, record, mark, strlen(mark), 0600);
}

bool project_file_stays_walled(const struct policy *policy, const char *path)
{
	auto_free char *record = record_of(policy, path);
	auto_free char *mark = NULL;
	auto_buf struct buf kept = { 0 };

	return file_read(AT_FDCWD, record, &kept, MARK_MAX) == 0 && (mark = mark_now(path)) &&
	       streq(mark, buf_str(&kept));
}
