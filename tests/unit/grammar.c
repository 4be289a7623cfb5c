/* Calls of sbatch, srun and salloc, and what they become. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "chaperon/grammar/scan.h"
#include "chaperon/grammar/value.h"
#include "tests/unit/grammar-fixture.h"

#define SBATCH .client = CLIENT_SBATCH
#define SRUN .client = CLIENT_SRUN
#define SALLOC .client = CLIENT_SALLOC
#define SH "#!/bin/sh\n"
#define INHERITED "SLURM_SPANK__SLURM_SPANK_OPTION_"
#define TRY_HELP(client) "\nTry \"" client " --help\" for more information"

struct example {
	enum submit_client client;
	int release;		/* 0 is the oldest */
	const char *args, *env; /* with spaces between */
	const char *script;
	/*
	 * Words, {commands}, variables and directives, with "|" between components; or the
	 * status and cause of an error, of which a start is enough.
	 */
	const char *gives;
	const char *find; /* instead, this option's value in each component; "-" if unset */
};

static int parse(const struct example *example, struct submission *submission, struct err *err)
{
	auto_strv struct strv args = { 0 };
	auto_strv struct strv env = { 0 };
	auto_buf struct buf script = { 0 };

	strv_split(&args, example->args ? example->args : "", " ");
	strv_split(&env, example->env ? example->env : "", " ");
	buf_add_str(&script, example->script ? example->script : SH);
	if (submission_parse_args_as(submission, example->release ? example->release : releases[0],
				     example->client, fixture_policy(), strv_array(&args), err) < 0)
		return -1;
	if (example->client == CLIENT_SBATCH &&
	    submission_parse_script(submission, "dir/job.sh", &script, err) < 0)
		return -1;
	return submission_parse_env(submission, strv_array(&env), err);
}

static int render(const struct submission *submission, struct strv *out, struct err *err)
{
	auto_strv struct strv env = { 0 };
	auto_buf struct buf lines = { 0 };

	for (size_t i = 0; i < submission->component_count; i++) {
		auto_free char *command = strv_join(&submission->components[i].command, " ");

		if (i > 0)
			strv_push(out, "|");
		if (submission_emit(submission, i, out, &env, err) < 0)
			return -1;
		if (*command)
			strv_pushf(out, "{%s}", command);
	}
	strv_extend(out, env.v);
	if (submission->client == CLIENT_SBATCH &&
	    submission_emit_directives(submission, &lines, err) < 0)
		return -1;
	strv_split(out, buf_str(&lines), "\n");
	return 0;
}

static void check_example(const struct example *example)
{
	auto_submission struct submission submission = { 0 };
	auto_strv struct strv out = { 0 };
	auto_free char *text = NULL;
	struct err err = { 0 };

	if (parse(example, &submission, &err) < 0 ||
	    (!example->find && render(&submission, &out, &err) < 0)) {
		text = xasprintf("%d: %s", err.status, err.cause);
		assert_true(err.verbatim || err.remedy[0]);
		if (!strstr(example->gives, ": ") || !starts_with(text, example->gives))
			assert_string_equal(text, example->gives);
		return;
	}
	for (size_t i = 0; example->find && i < submission.component_count; i++) {
		const struct option_value *option = submission_find(&submission, i, example->find);

		if (!option)
			strv_push(&out, "-");
		else
			strv_push(&out, option->value ? option->value : "set");
	}
	text = strv_join(&out, " ");
	assert_string_equal(text, example->gives);
}

#define EXAMPLES(name, ...)                                               \
	static void name(void **state)                                    \
	{                                                                 \
		static const struct example examples[] = { __VA_ARGS__ }; \
                                                                          \
		(void)state;                                              \
		for (size_t i = 0; i < ARRAY_LEN(examples); i++)          \
			check_example(&examples[i]);                      \
	}

/* clang-format off */
EXAMPLES(spellings,
	{ SBATCH, .args = "-n1 -HOt5 -J x job a -b",
	  .gives = "--ntasks=1 --hold --overcommit --time=5 --job-name=x {job a -b}" },
	{ SBATCH, .args = "--job x --part=p --mem 1G", .gives = "--job-name=x --partition=p --mem=1G" },
	{ SBATCH, .args = "--exclusive user", .gives = "--exclusive {user}" },
	{ SBATCH, .args = "--exclusive=user --nice= -koff",
	  .gives = "--exclusive=user --nice --no-kill=off" },
	{ SBATCH, .args = "-vv -n x --comment=", .gives = "--verbose --verbose --ntasks=x --comment=" },
	{ SBATCH, .args = "-J --uid -- -n", .gives = "--job-name=--uid {-n}" },
	{ SRUN, .args = "--cpu_bind=q --tasks-per-node 2 --pack-group=1 --cluster home x",
	  .gives = "--cpu-bind=q --ntasks-per-node=2 --het-group=1 --clusters=home {x}" },
	{ SBATCH, .args = "-W 5", .gives = "--wait {5}" },
	{ SRUN, .args = "-W 5 -K1", .gives = "--wait=5 --kill-on-bad-exit=1" },
	{ SALLOC, .args = "-KINT", .find = "kill-command", .gives = "INT" },
	{ SBATCH, .args = "-o x -e y -D z --export=NONE --sjail --wrap w", .gives = "" },
	{ SRUN, .args = "--help --uid=0", .env = "SLURM_SEND_LIBS=x", .find = "help", .gives = "set" })

EXAMPLES(complaints_in_slurms_words,
	{ SBATCH, .args = "--bogus",
	  .gives = "255: sbatch: unrecognized option '--bogus'" TRY_HELP("sbatch") },
	{ SRUN, .args = "-y", .gives = "255: srun: invalid option -- 'y'" TRY_HELP("srun") },
	{ SALLOC, .args = "--time", .gives = "255: salloc: option '--time' requires an argument" },
	{ SBATCH, .args = "--tim=5",
	  .gives = "255: sbatch: option '--tim=5' is ambiguous; possibilities: '--time' '--time-min'" },
	{ SBATCH, .args = "--umask=0", .gives = "255: sbatch: unrecognized option" },
	{ SBATCH, .args = "--wrap x y", .gives = "1: sbatch: error: Script arguments not permitted" },
	{ SRUN, .args = "--open-mode=", .gives = "255: srun: error: Invalid --open-mode specif" },
	{ SRUN, .args = "--jobid=x", .gives = "1: srun: error: Invalid numeric value \"x\"" },
	{ SBATCH, .args = "--get-user-env=5x", .gives = "255: sbatch: error: Invalid --get-user-env" })

EXAMPLES(releases_differ,
	{ SRUN, .args = "--external-launcher", .gives = "255: srun: unrecognized option" },
	{ SRUN, 2311, "--external-launcher", .gives = "--external-launcher" },
	{ SBATCH, 2205, "--extra=2", .gives = "--extra-node-info=2" },
	{ SBATCH, 2302, "--extra=2", .gives = "--extra=2" },
	{ SBATCH, 2505, "--requeue=x", .gives = "255: sbatch: option '--requeue' doesn't allow" },
	{ SBATCH, 2511, "--requeue=x", .gives = "--requeue=x" },
	{ SRUN, 2302, "--jobid=5_1", .find = "jobid", .gives = "5_1" },
	{ SRUN, 2205, "", "SRUN_CPUS_PER_TASK=1 SLURM_CPUS_PER_TASK=2", .gives = "SRUN_CPUS_PER_TASK=1" },
	{ SRUN, 2311, "", "SRUN_CPUS_PER_TASK=1 SLURM_CPUS_PER_TASK=2", .gives = "SLURM_CPUS_PER_TASK=2" },
	{ SBATCH, 2311, .script = SH "#SBATCH -J a\\ b", .gives = "255: sbatch: error: Invalid directive" },
	{ SBATCH, 2405, .script = SH "#SBATCH -J a\\ b", .find = "job-name", .gives = "a b" },
	{ SBATCH, 2302, .script = SH "#PBS -d dir", .find = "chdir", .gives = "dir" })

EXAMPLES(refusals,
	{ SBATCH, .args = "--container=x",
	  .gives = "0: --container is refused: it would start a runtime outside the sandbox" },
	{ SBATCH, .script = SH "#SBATCH --bbf x", .gives = "0: --bbf is refused" },
	{ SBATCH, .script = SH "#DW stage_in", .gives = "0: #DW on line 2 of job.sh is refused" },
	{ SBATCH, .script = SH "#BBQ\ntrue\n#BB x", .gives = "" },
	{ SRUN, .env = "SLURM_SEND_LIBS=x", .gives = "0: SLURM_SEND_LIBS (--send-libs) is refused" },
	{ SRUN, .env = "SLURM_SEND_LIBS_HET_GROUP_9=x", .gives = "0: SLURM_SEND_LIBS_HET_GROUP_9 (--send-libs) is" },
	{ SRUN, 2302, "--pty=3", .gives = "0: --pty is refused with a value" },
	{ SRUN, .args = "-n a[$(id)]", .gives = "0: --ntasks is refused: its value holds" },
	{ SRUN, .env = "SLURM_ACCOUNT=../x", .gives = "0: SLURM_ACCOUNT is refused" },
	{ SRUN, .args = "-J a\nb", .gives = "0: --job-name is refused: its value holds a control" },
	{ SRUN, .args = "-w ./hosts", .gives = "0: --nodelist is refused: Slurm would read ./hosts" },
	{ SBATCH, .script = SH "#SBATCH -x ./hosts", .gives = "0: --exclude is refused" },
	{ SRUN, .args = "-w ./hosts -w n1", .gives = "--nodelist=n1" },
	{ SRUN, .args = "--mail-user=alice,Lab@example.org",
	  .gives = "--mail-user=alice,Lab@example.org" },
	{ SRUN, .args = "--mail-user=alice,alice@example.org", .gives = "0: --mail-user is refused" },
	{ SBATCH, .script = SH "#PBS -M eve", .gives = "0: --mail-user is refused" },
	{ SBATCH, .args = "-M home,away", .gives = "--clusters=home,away" },
	{ SBATCH, .args = "-M all", .gives = "0: --clusters is refused" },
	{ SBATCH, .args = "-M ,", .gives = "0: --clusters is refused" },
	{ SBATCH, .env = "SLURM_CLUSTERS=other", .gives = "0: SLURM_CLUSTERS is refused" })

EXAMPLES(site_options,
	{ SRUN, .args = "--site-f --site-value a/b --site-either x",
	  .gives = "--site-flag --site-value=a/b --site-either {x}" },
	{ SBATCH, .script = SH "#SBATCH --site-either=1", .gives = "#SBATCH --site-either=\"1\"" },
	{ SRUN, .args = "--site-flag=1", .gives = "255: srun: option '--site-flag' doesn't allow" },
	{ SRUN, .env = INHERITED "p_site_flag=(null) " INHERITED "p_q_site_value=a " INHERITED "p_x=1",
	  .gives = "--site-flag --site-value=a" },
	{ SRUN, .args = "--site-value=b", .env = INHERITED "p_site_value=a", .gives = "--site-value=b" },
	{ SBATCH, .env = INHERITED "p_site_value=a", .script = SH "#SBATCH --site-value=b",
	  .find = "site-value", .gives = "a" },
	{ SRUN, .env = INHERITED "p_container=x " INHERITED " " INHERITED "=", .gives = "" },
	{ SRUN, .args = "--container=x", .gives = "0: --container is refused" })

EXAMPLES(variables,
	{ SRUN, .env = "SLURM_NTASKS=2 SLURM_JOB_ID=7 SLURM_CONF=x LD_PRELOAD=x SLURM_HET_SIZE=2 "
		       "SLURM_TASK_PROLOG=x SBATCH_QOS=x SLURM_NODES",
	  .gives = "SLURM_HET_SIZE=2 SLURM_NTASKS=2" },
	{ SRUN, .env = "SLURM_JOB_ID=7 SLURM_JOB_ID_HET_GROUP_0=8", .find = "jobid", .gives = "7" },
	{ SRUN, .env = "SRUN_EXPORT_ENV=ALL SLURM_EXPORT_ENV=NONE", .find = "export", .gives = "ALL" },
	{ SRUN, .env = "SLURM_LABELIO=", .find = "label", .gives = "" },
	{ SRUN, .env = "SLURM_LABELIO=true", .find = "label", .gives = "-" },
	{ SRUN, .env = "SLURM_SRUN_MULTI=0", .find = "multi-prog", .gives = "-" },
	{ SRUN, .env = "SLURM_OVERLAP=", .gives = "SLURM_OVERLAP=" },
	{ SBATCH, .env = "SBATCH_WAIT=0", .script = SH "#SBATCH -W", .find = "wait", .gives = "-" },
	{ SBATCH, .env = "SBATCH_OUTPUT=e", .script = SH "#SBATCH -o d", .find = "output", .gives = "e" },
	{ SBATCH, .args = "-o a", .env = "SBATCH_OUTPUT=e", .find = "output", .gives = "a" },
	{ SBATCH, .args = "-t1", .env = "SBATCH_TIMELIMIT=2", .script = SH "#SBATCH -t3",
	  .gives = "--time=1 SBATCH_TIMELIMIT=2 #SBATCH --time=\"3\"" },
	{ SBATCH, .args = "-F f", .script = SH "#SBATCH -w n", .find = "nodelist", .gives = "-" })

EXAMPLES(scripts,
	{ SBATCH, .script = "", .gives = "1: sbatch: error: Batch script is empty!" },
	{ SBATCH, .script = " \n", .gives = "1: sbatch: error: Batch script contains only white" },
	{ SBATCH, .script = "\xef\xbb\xbf" SH, .gives = "1: sbatch: error: This does not look like" },
	{ SBATCH, .script = SH "x\r\n", .gives = "1: sbatch: error: Batch script contains DOS" },
	{ SBATCH, .script = SH "\n # note\n #SBATCH -n2\n#sbatch -n3\n#SBATCH-n4#x\nx\n#SBATCH -n5",
	  .gives = "#SBATCH --ntasks=\"4\"" },
	{ SBATCH, .script = SH "#SBATCH -J\n#SBATCH a'b \"'\"#\\\\\"\\#",
	  .gives = "#SBATCH --job-name=\"ab \\\"#\\\\#\"" },
	{ SBATCH, .script = SH "#SBATCH -H \"\" -n2", .gives = "#SBATCH --hold" },
	{ SBATCH, .script = SH "#SBATCH --wrap x --help -Qv", .find = "wrap", .gives = "-" },
	{ SBATCH, .script = SH "#SLURM -H", .gives = "#SLURM #SBATCH --hold" },
	{ SBATCH, .args = "--wrap x", .script = "#SBATCH --uid 0", .gives = "" },
	{ SBATCH, .script = SH "#SBATCH -J 'a",
	  .gives = "1: sbatch: fatal: job.sh: line 2: Unmatched `'` in [ 'a]" },
	{ SBATCH, .script = SH "#SBATCH : -n1",
	  .gives = "1: sbatch: fatal: job.sh: line 2: Unexpected `:` in [: -n1]" },
	{ SBATCH, .script = SH "#SBATCH -n 1 2",
	  .gives = "255: sbatch: error: Invalid directive found in batch script: 2" })

EXAMPLES(other_schedulers,
	{ SBATCH, .script = SH "true\n#PBS -N x -m ae -j oe -l nodes=2:ppn=3,mem=1gb,vmem=2",
	  .gives = "#SBATCH --job-name=\"x\" #SBATCH --mail-type=\"END,FAIL\" #SBATCH --nodes=\"2\" "
		   "#SBATCH --ntasks=\"6\" #SBATCH --mem=\"1g\"" },
	{ SBATCH, .script = SH "#PBS -l select=1:ncpus=4:mpiprocs=2", .find = "cpus-per-task", .gives = "2" },
	{ SBATCH, .script = SH "#PBS -l select=1:ncpus=4:mpiprocs=0", .find = "cpus-per-task", .gives = "-" },
	{ SBATCH, .script = SH "#PBS -l nodes=a+b", .find = "nodelist", .gives = "a,b" },
	{ SBATCH, .script = SH "#SBATCH --gres=x\n#PBS -l accelerator=True", .find = "gres", .gives = "x,gpu:1" },
	{ SBATCH, .script = SH "#PBS -v A -v B=1", .find = "export", .gives = "A,B=1" },
	{ SBATCH, .script = SH "#PBS -W umask=027", .find = "umask", .gives = "027" },
	{ SBATCH, .script = SH "#PBS -o p\n#SBATCH -o s", .find = "output", .gives = "p" },
	{ SBATCH, .script = SH "#PBS -N p\n#BSUB -M 5", .gives = "#SBATCH --mem-per-cpu=\"5K\"" },
	{ SBATCH, .script = SH "#BSUB -cwd d", .find = "chdir", .gives = "d" },
	{ SBATCH, .script = SH "#BSUB -n 1,4", .find = "ntasks", .gives = "4" },
	{ SBATCH, .script = SH "#PBS -y", .gives = "1: sbatch: invalid option -- 'y'\nsbatch: error: Unrec" },
	{ SBATCH, .script = SH "#PBS -y", .env = "SBATCH_IGNORE_PBS=1", .gives = "" },
	{ SBATCH, .script = SH "#PBS -y\n#SBATCH --ignore-pbs", .gives = "" })

EXAMPLES(heterogeneous_jobs,
	{ SBATCH, .args = "-n1 : -n2 job : x", .gives = "--ntasks=1 | --ntasks=2 {job x} #SBATCH hetjob" },
	{ SALLOC, .args = "-n1 : -n2 sh : x", .gives = "--ntasks=1 | --ntasks=2 {sh : x}" },
	{ SRUN, .args = "-n1 a b : : -n2 c", .gives = "--ntasks=1 {a b} | | --ntasks=2 {c}" },
	{ SBATCH, .args = "job", .script = SH "#SBATCH -n1\n#SBATCH HetJob -n3\n#SBATCH -n2",
	  .gives = "| {job} #SBATCH --ntasks=\"1\" #SBATCH hetjob #SBATCH --ntasks=\"2\"" },
	{ SRUN, .args = "-o a : : -o b", .find = "output", .gives = "a a b" },
	{ SRUN, .args = "-w a : x", .find = "nodelist", .gives = "a -" },
	{ SRUN, .args = ": -o b", .find = "output", .gives = "- b" },
	{ SBATCH, .args = ": --wrap b", .find = "wrap", .gives = "b b" },
	{ SBATCH, .script = SH "#SBATCH hetjob\n#SBATCH -o b", .find = "output", .gives = "- b" },
	{ SRUN, .args = ":", .env = "SLURM_STDOUTMODE=a SLURM_STDOUTMODE_HET_GROUP_1=b",
	  .find = "output", .gives = "a b" },
	{ SRUN, .args = "--het-group=2,3", .env = "SLURM_NTASKS_HET_GROUP_3=1 SLURM_NTASKS_HET_GROUP_x=1",
	  .gives = "--het-group=2,3 SLURM_NTASKS_HET_GROUP_3=1" })
/* clang-format on */

static void set_replaces_and_checks(void **state)
{
	const struct example example = { SBATCH, .args = "-F file -x ./f",
					 .script = SH "#SBATCH -w ./hosts" };
	auto_submission struct submission submission = { 0 };
	auto_strv struct strv out = { 0 };
	auto_free char *text = NULL;
	struct err err;

	(void)state;
	assert_int_equal(parse(&example, &submission, &err), 0);
	assert_int_equal(submission_set(&submission, 0, "nodelist", "a;b", &err), -1);
	assert_int_equal(submission_set(&submission, 0, "uid", "0", &err), -1);
	assert_int_equal(submission_set(&submission, 0, "time", NULL, &err), -1);
	assert_int_equal(submission_set(&submission, 0, "nodelist", "a,b", &err), 0);
	submission_unset(&submission, 0, "exclude");
	assert_null(submission_find(&submission, 0, "nodefile"));
	assert_int_equal(render(&submission, &out, &err), 0);
	text = strv_join(&out, " ");
	assert_string_equal(text, "--nodelist=a,b");
}

static char *repeated(const char *start, const char *piece, size_t count)
{
	struct buf text = { 0 };

	buf_add_str(&text, start);
	for (size_t i = 0; i < count; i++)
		buf_add_str(&text, piece);
	return buf_take(&text);
}

static void limits_are_stated(void **state)
{
	auto_free char *components = repeated("", ": ", COMPONENTS_MAX);
	auto_free char *options = repeated("-", "v", COMPONENT_OPTIONS_MAX + 1);
	auto_free char *words = repeated(SH, "#SBATCH -H\n", DIRECTIVE_WORDS_MAX + 1);
	auto_free char *value = repeated("--comment=", "x", VALUE_MAX + 1);
	const struct example examples[] = {
		{ SRUN, .args = components, .gives = "0: the job has more than 128 components" },
		{ SRUN, .args = options, .gives = "0: the job has more than 1024 options" },
		{ SBATCH, .script = words, .gives = "0: the directives of job.sh have more than" },
		{ SRUN, .args = value, .gives = "0: --comment is refused: its value is longer" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(examples); i++)
		check_example(&examples[i]);
}

static int note_option(const void *row, const char *value, void *context, struct err *err)
{
	(void)err;
	strv_pushf(context, "%s=%s", (const char *)row, value ? value : "");
	return 0;
}

static void scan_finds_options_after_operands(void **state)
{
	static const char user[] = "user";
	const struct scan_option options[] = { { "user", 'u', required_argument, user },
					       { "users", 0, required_argument, user },
					       { NULL, 'a', no_argument, "all" } };
	char *args[] = { "1", "--us", "x", "-auy", "2", "--", "-a", NULL };
	auto_strv struct strv seen = { 0 };
	const struct scanner scanner = { .client = "squeue",
					 .options = options,
					 .count = ARRAY_LEN(options),
					 .found = note_option,
					 .context = &seen };
	auto_free char *text = NULL;
	struct err err;

	(void)state;
	assert_int_equal(scan_args(&scanner, args, &seen, &err), 0);
	text = strv_join(&seen, " ");
	assert_string_equal(text, "1 user=x all= user=y 2 -a");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(spellings),
		cmocka_unit_test(complaints_in_slurms_words),
		cmocka_unit_test(releases_differ),
		cmocka_unit_test(refusals),
		cmocka_unit_test(site_options),
		cmocka_unit_test(variables),
		cmocka_unit_test(scripts),
		cmocka_unit_test(other_schedulers),
		cmocka_unit_test(heterogeneous_jobs),
		cmocka_unit_test(set_replaces_and_checks),
		cmocka_unit_test(limits_are_stated),
		cmocka_unit_test(scan_finds_options_after_operands),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
