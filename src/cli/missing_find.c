/*
 * Runs outside the jail, and collects the places that variables, settings, links and job scripts
 * name. The project is hostile: no link in it is entered, and every count and size is bounded.
 */
#include <dirent.h>
#include <fcntl.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/missing.h"
#include "plan/copies.h"
#include "plan/env.h"
#include "plan/host_path.h"
#include "plan/named_paths.h"

#define LACKS_MAX 256
#define TEXT_BYTES_MAX (256U << 10)

/* What one search may still look at. */
struct allowance {
	int depth, directories, entries, links, scripts;
};

static const struct allowance brief = { 2, 5, 2048, 32, 16 };
static const struct allowance thorough = { 4, 512, 65536, 4096, 256 };

/* clang-format off */
static const char *const scratch_names[] = { "*SCRATCH*", NULL };
static const char *const data_names[] = {
	"WORK", "*_WORK", "*WORKDIR", "WORK_DIR", "STORE", "PROJECT", "PROJECTS", "PROJECT_DIR",
	"PROJAPPL", "CFS", "OAK", "GROUP_HOME", "DATA", "*_DATA", "*DATADIR", "*DATA_DIR",
	"*DATA_ROOT", "*DATASETS*", "*_CACHE", "*CACHE_DIR", "*CACHEDIR", "JULIA_DEPOT_PATH",
	"CONDA_ENVS_PATH", NULL,
};
/* Dropped ones that are of use read-only, and those that nobody misses. */
static const char *const store_names[] = { "HF_HOME", "TORCH_HOME", "XDG_DATA_HOME", NULL };
static const char *const unmissed_names[] = { "HISTFILE", "XDG_STATE_HOME", "XDG_CONFIG_HOME", NULL };

static const char *const script_names[] = { "*.sbatch", "*.slurm", "*.sl", "*.job", "*.sh", NULL };
/* The only directories that a start looks into. */
static const char *const data_directories[] = { "data", "datasets", "input", "inputs", "results", NULL };
/* clang-format on */

static void lack_free(struct lack *lack)
{
	free(lack->named_by);
	free(lack->path);
	free(lack->real);
	free(lack->spelling);
}

void lacks_free(struct lacks *lacks)
{
	for (size_t i = 0; i < lacks->n; i++)
		lack_free(&lacks->v[i]);
	free(lacks->v);
}

static bool is_listed(const struct lacks *lacks, const struct lack *lack)
{
	for (size_t i = 0; i < lacks->n; i++)
		if (streq(lacks->v[i].real, lack->real) && lacks->v[i].kind == lack->kind &&
		    (lack->kind == LACK_SETTING || lack->kind == LACK_SCRIPT))
			return true;
	return false;
}

static void consider(struct lacks *lacks, struct lack lack, const char *named_by, const char *path)
{
	lack.named_by = xstrdup(named_by);
	lack.path = path_clean(path);
	lacks->incomplete |= lacks->n == LACKS_MAX;
	if (lacks->n < LACKS_MAX && lack_examine(lacks, &lack) && !is_listed(lacks, &lack))
		*ARRAY_PUSH(lacks->v, lacks->n) = lack;
	else
		lack_free(&lack);
}

static void find_in_variable(struct lacks *lacks, const char *name, const char *value)
{
	bool dropped = !env_get(lacks->plan->env.v, name);
	struct lack lack = { .kind = dropped ? LACK_DROPPED : LACK_VARIABLE };
	auto_strv struct strv paths = { 0 };
	const struct rule *rule;
	enum env_reason reason;

	lack.writable =
		dropped ? !text_matches(name, store_names) : text_matches(name, scratch_names);
	if (dropped ? text_matches(name, unmissed_names) :
		      !lack.writable && !text_matches(name, data_names))
		return;
	reason = env_judge(lacks->policy, name, value, &rule);
	if (reason != ENV_PASSES && reason != ENV_RULE_PASSES)
		return;
	strv_split(&paths, value, ":");
	strv_each(path, &paths)
		if ((*path)[0] == '/')
			consider(lacks, lack, name, *path);
}

/* A start reads a file only once after each change. */
static bool read_if_news(const struct lacks *lacks, const char *path, struct buf *text)
{
	auto_free char *key = NULL;
	struct stat st;

	if (resolve_exact(path, &st) < 0 || !S_ISREG(st.st_mode))
		return false;
	key = xasprintf("read %lld.%ld %s", (long long)st.st_ctim.tv_sec, st.st_ctim.tv_nsec, path);
	return (!lacks->news || told_add(lacks->news, key)) &&
	       resolve_read(path, text, TEXT_BYTES_MAX) == 0;
}

static void find_in_settings(struct lacks *lacks)
{
	const struct policy *policy = lacks->policy;

	rules_each(rule, &policy->fs.copy) {
		const char *name = copy_name(policy, rule);
		struct lack lack = { .kind = LACK_SETTING };
		auto_strv struct strv paths = { 0 };
		auto_buf struct buf text = { 0 };

		if (!name || !named_paths_reads(name) || !read_if_news(lacks, rule->real, &text))
			continue;
		lack.hostile = policy_jail_wrote(policy, rule->real);
		named_paths_in_settings(name, buf_str(&text), policy->home, &paths);
		strv_each(path, &paths)
			consider(lacks, lack, lack.hostile ? rule->real : rule->value, *path);
	}
}

static void find_in_script(struct lacks *lacks, const char *script)
{
	auto_strv struct strv paths = { 0 };
	auto_buf struct buf text = { 0 };

	if (!read_if_news(lacks, script, &text) ||
	    (ends_with(script, ".sh") && !strstr(buf_str(&text), "#SBATCH")))
		return;
	named_paths_scan(buf_str(&text), lacks->policy->home, &paths);
	strv_each(path, &paths)
		consider(lacks, (struct lack){ .kind = LACK_SCRIPT, .hostile = true }, script,
			 *path);
}

static bool spend(struct lacks *lacks, int *left)
{
	lacks->incomplete |= *left == 0;
	return *left > 0 && (*left)--;
}

static void find_in_directory(struct lacks *lacks, const char *dir, struct allowance *left,
			      struct strv *below)
{
	auto_fd int fd = file_open_nolinks(AT_FDCWD, dir, O_RDONLY | O_DIRECTORY, 0);
	DIR *stream = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	if (!stream)
		return;
	take_fd(&fd);
	while ((entry = readdir(stream)) && spend(lacks, &left->entries)) {
		const char *name = entry->d_name;
		unsigned char type = entry->d_type;
		auto_free char *path = path_join(dir, name);
		struct stat st;

		if (type == DT_UNKNOWN && spend(lacks, &left->links) && lstat(path, &st) == 0)
			type = IFTODT(st.st_mode);
		if (type == DT_LNK && spend(lacks, &left->links))
			consider(lacks, (struct lack){ .kind = LACK_LINK, .hostile = true }, path,
				 path);
		else if (type == DT_REG && strchr(name, '.') && text_matches(name, script_names) &&
			 spend(lacks, &left->scripts))
			find_in_script(lacks, path);
		else if (type == DT_DIR && name[0] != '.' && !streq(name, "node_modules") &&
			 (!lacks->news || text_matches(name, data_directories)))
			strv_take(below, take_ptr(&path));
	}
	closedir(stream);
}

static void find_in_project(struct lacks *lacks)
{
	struct allowance left = lacks->news ? brief : thorough;
	auto_strv struct strv level = { 0 };

	strv_push(&level, lacks->policy->real_project);
	while (left.depth--) {
		struct strv below = { 0 };

		strv_each(dir, &level)
			if (plan_shows_host(plan_mount_at(lacks->plan, *dir)) &&
			    spend(lacks, &left.directories))
				find_in_directory(lacks, *dir, &left, &below);
		strv_free(&level);
		level = below;
	}
}

void lacks_find(struct lacks *lacks, char *const *env)
{
	for (char *const *entry = env; entry && *entry; entry++) {
		const char *value = strchr(*entry, '=');
		auto_free char *name = value && value[1] == '/' ? env_name(*entry) : NULL;

		if (name)
			find_in_variable(lacks, name, value + 1);
	}
	find_in_settings(lacks);
	find_in_project(lacks);
}
