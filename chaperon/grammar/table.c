#include "chaperon/grammar/table.h"

#include <slurm/slurm.h>

#include "base/mem.h"
#include "base/text.h"

#define B CLIENT_SBATCH
#define R CLIENT_SRUN
#define A CLIENT_SALLOC
#define ALL (B | R | A)

/* clang-format off */
#define ROW(use_, name_, letter_, clients_, type_, growth_, ...) \
	{ .use = use_, .name = name_, .letter = letter_, .clients = clients_, \
	  .type = TYPE_##type_, .growth = GROWTH_##growth_, __VA_ARGS__ }
#define PASS(...) ROW(USE_PASSED, __VA_ARGS__)
#define INSIDE(...) ROW(USE_INSIDE, __VA_ARGS__)
#define REFUSE(name_, letter_, clients_, type_, ...) \
	ROW(USE_REFUSED, name_, letter_, clients_, type_, SAME, __VA_ARGS__)
#define ALIAS(name_, clients_, other) \
	ROW(USE_ALIAS, name_, 0, clients_, BYTES, SAME, .same_as = other)

#define EACH .per_component = true
#define OPTIONAL .optional = true
#define SINCE(release) .since = release
#define BEFORE(release) .before = release
#define VARS(sbatch, srun, salloc) .variables = { sbatch, srun, salloc }
#define ENV(suffix) VARS("SBATCH_" suffix, "SLURM_" suffix, "SALLOC_" suffix)
#define ENV_B(names) VARS(names, NULL, NULL)
#define ENV_R(names) VARS(NULL, names, NULL)
#define ENV_A(names) VARS(NULL, NULL, names)
/* For the few variables whose prefix for srun is SRUN_. */
#define ENV_OWN(suffix) VARS("SBATCH_" suffix, "SRUN_" suffix, "SALLOC_" suffix)

#define WHY(reason_, remedy_) .reason = reason_, .remedy = remedy_
#define WHY_BROADCAST WHY("Slurm would read and write the files outside the sandbox", \
	"keep the libraries in the project, or copy each with sbcast")
#define WHY_BURST_BUFFER WHY("Slurm would stage the files outside the sandbox", \
	"copy the data in the job script")
#define WHY_CONTAINER WHY("it would start a runtime outside the sandbox", \
	"start sjail with --containers, and run apptainer or ch-run in the job")
#define WHY_IDENTITY WHY("jobs always run as you", "leave the option out")

/*
 * In Slurm's order, which shows in the complaint about an ambiguous prefix. An option has several
 * rows where clients or releases differ. After its type, a row must say how the option can enlarge
 * a job (enum growth), or it does not compile.
 */
const struct option_rule option_rules[] = {
	PASS("accel-bind", 0, R, WORD, SAME, EACH),
	PASS("account", 'A', ALL, WORD, SAME, ENV("ACCOUNT")),
	PASS("acctg-freq", 0, ALL, WORD, SAME, ENV("ACCTG_FREQ")),
	PASS("alloc-nodelist", 0, R, EXPRESSION, SAME, EACH, .unnamed = true,
	     ENV_R("SLURM_JOB_NODELIST")),
	PASS("array", 'a', B, EXPRESSION, COUNTED, ENV_B("SBATCH_ARRAY_INX")),
	REFUSE("async", 0, R, FLAG, SINCE(2605),
	       WHY("the node would open the step's files outside the sandbox",
		   "start srun in the background")),
	REFUSE("autocomplete", 0, ALL, BYTES, SINCE(2302),
	       WHY("it serves only the shell's completion", "see --help for the options")),
	PASS("batch", 0, B, EXPRESSION, SAME, ENV_B("SBATCH_BATCH")),
	INSIDE("bcast", 0, R, BYTES, SAME, OPTIONAL, ENV_R("SLURM_BCAST")),
	REFUSE("bcast-exclude", 0, R, BYTES, ENV_R("SLURM_BCAST_EXCLUDE"), WHY_BROADCAST),
	PASS("begin", 'b', ALL, SPEC, SAME),
	PASS("bell", 0, A, FLAG, SAME, ENV_A("SALLOC_BELL"), .cancels = "no-bell"),
	REFUSE("bb", 0, ALL, BYTES, ENV("BURST_BUFFER"), WHY_BURST_BUFFER),
	REFUSE("bbf", 0, ALL, BYTES, WHY_BURST_BUFFER),
	PASS("cluster-constraint", 0, ALL, EXPRESSION, SAME, ENV("CLUSTER_CONSTRAINT")),
	INSIDE("chdir", 'D', ALL, BYTES, SAME, ENV_R("SLURM_REMOTE_CWD SLURM_WORKING_DIR")),
	ALIAS("cluster", ALL, "clusters"),
	PASS("clusters", 'M', ALL, CLUSTERS, COUNTED,
	     VARS("SBATCH_CLUSTERS SLURM_CLUSTERS", "SLURM_CLUSTERS",
		  "SALLOC_CLUSTERS SLURM_CLUSTERS")),
	PASS("comment", 0, ALL, TEXT, SAME),
	PASS("compress", 0, R, WORD, SAME, OPTIONAL, EACH, ENV_R("SLURM_COMPRESS")),
	PASS("consolidate-segments", 0, ALL, FLAG, SAME, EACH, SINCE(2511),
	     ENV("CONSOLIDATE_SEGMENTS")),
	REFUSE("container", 0, ALL, BYTES, ENV_OWN("CONTAINER"), WHY_CONTAINER),
	REFUSE("container-id", 0, ALL, BYTES, SINCE(2302), ENV_OWN("CONTAINER_ID"), WHY_CONTAINER),
	REFUSE("container-type", 0, ALL, BYTES, SINCE(2605), ENV_OWN("CONTAINER_TYPE"),
	       WHY_CONTAINER),
	REFUSE("context", 0, ALL, BYTES,
	       WHY("it would choose the SELinux context of processes outside the sandbox",
		   "leave the option out")),
	PASS("contiguous", 0, ALL, FLAG, SAME, EACH),
	PASS("constraint", 'C', ALL, EXPRESSION, COUNTED, EACH, ENV("CONSTRAINT")),
	PASS("core-spec", 'S', ALL, WORD, WHOLE, EACH, ENV("CORE_SPEC"), .cancels = "thread-spec"),
	PASS("cores-per-socket", 0, ALL, WORD, LAYOUT, EACH, ENV_R("SLURM_NCORES_PER_SOCKET")),
	PASS("cpu-bind", 0, R, WORD, SAME, EACH, ENV_R("SLURM_CPU_BIND")),
	ALIAS("cpu_bind", R, "cpu-bind"),
	PASS("cpu-freq", 0, ALL, WORD, SAME, EACH, ENV("CPU_FREQ_REQ")),
	PASS("cpus-per-gpu", 0, ALL, WORD, COUNTED, EACH, ENV("CPUS_PER_GPU")),
	PASS("cpus-per-task", 'c', ALL, WORD, COUNTED, EACH, BEFORE(2311),
	     ENV_R("SRUN_CPUS_PER_TASK")),
	PASS("cpus-per-task", 'c', ALL, WORD, COUNTED, EACH, SINCE(2311),
	     ENV_R("SLURM_CPUS_PER_TASK")),
	PASS("deadline", 0, ALL, SPEC, SAME),
	REFUSE("debugger-test", 0, R, FLAG,
	       WHY("it would stop the tasks for a debugger outside the sandbox",
		   "start the debugger as the task")),
	PASS("delay-boot", 0, ALL, WORD, SAME, ENV("DELAY_BOOT")),
	PASS("dependency", 'd', ALL, EXPRESSION, SAME, ENV_R("SLURM_DEPENDENCY")),
	PASS("disable-status", 'X', R, FLAG, SAME, ENV_R("SLURM_DISABLE_STATUS")),
	PASS("distribution", 'm', ALL, WORD, COUNTED, EACH,
	     VARS("SBATCH_DISTRIBUTION", "SLURM_DISTRIBUTION", NULL)),
	INSIDE("epilog", 0, R, BYTES, SAME, ENV_R("SLURM_EPILOG")),
	INSIDE("error", 'e', B | R, BYTES, SAME, BEFORE(2302),
	       VARS("SBATCH_ERROR", "SLURM_STDERRMODE", NULL)),
	INSIDE("error", 'e', B | R, BYTES, SAME, SINCE(2302),
	       VARS("SBATCH_ERROR", "SLURM_STDERRMODE SRUN_ERROR", NULL)),
	PASS("exact", 0, R, FLAG, SAME, ENV_R("SLURM_EXACT")),
	PASS("exclude", 'x', ALL, HOSTS, SAME),
	PASS("exclusive", 0, ALL, WORD, COUNTED, OPTIONAL, EACH, ENV("EXCLUSIVE")),
	INSIDE("export", 0, B | R, BYTES, SAME,
	       VARS("SBATCH_EXPORT", "SLURM_EXPORT_ENV SRUN_EXPORT_ENV", NULL)),
	INSIDE("export-file", 0, B, BYTES, SAME),
	REFUSE("external", 0, B, FLAG, SINCE(2505),
	       WHY("the job's work would be started outside the sandbox",
		   "submit a script, or use salloc")),
	PASS("external-launcher", 0, R, FLAG, SAME, SINCE(2311), BEFORE(2405),
	     ENV_R("SLURM_EXTERNAL_LAUNCHER")),
	PASS("external-launcher", 0, R, WORD, SAME, OPTIONAL, SINCE(2405),
	     ENV_R("SLURM_EXTERNAL_LAUNCHER")),
	PASS("extra", 0, ALL, TEXT, SAME, SINCE(2302)),
	PASS("extra-node-info", 'B', ALL, WORD, LAYOUT, EACH),
	INSIDE("get-user-env", 0, B, USER_ENV, SAME, OPTIONAL, BEFORE(2505),
	       ENV_B("SBATCH_GET_USER_ENV")),
	INSIDE("get-user-env", 0, B, FLAG, SAME, SINCE(2505), ENV_B("SBATCH_GET_USER_ENV")),
	INSIDE("get-user-env", 0, A, USER_ENV, SAME, OPTIONAL, BEFORE(2411)),
	REFUSE("gid", 0, B, BYTES, WHY_IDENTITY),
	REFUSE("gid", 0, R | A, BYTES, BEFORE(2302), WHY_IDENTITY),
	PASS("gpu-bind", 0, ALL, WORD, SAME, EACH, ENV("GPU_BIND")),
	PASS("gpu-freq", 0, ALL, WORD, SAME, EACH, ENV("GPU_FREQ")),
	PASS("gpus", 'G', ALL, WORD, COUNTED, EACH, ENV("GPUS")),
	PASS("gpus-per-node", 0, ALL, WORD, COUNTED, EACH, ENV("GPUS_PER_NODE")),
	PASS("gpus-per-socket", 0, ALL, WORD, ALL_CPUS, EACH, ENV("GPUS_PER_SOCKET")),
	PASS("gpus-per-task", 0, ALL, WORD, COUNTED, EACH, ENV("GPUS_PER_TASK")),
	PASS("gres", 0, ALL, SPEC, COUNTED, EACH, ENV("GRES")),
	PASS("gres-flags", 0, ALL, WORD, COUNTED, EACH, ENV("GRES_FLAGS")),
	INSIDE("help", 'h', ALL, FLAG, SAME, .argv_only = true, .stops = true),
	PASS("het-group", 0, R, EXPRESSION, SAME, EACH),
	PASS("hint", 0, ALL, WORD, CORES, EACH,
	     VARS("SLURM_HINT SBATCH_HINT", "SLURM_HINT", "SALLOC_HINT SLURM_HINT")),
	PASS("hold", 'H', ALL, FLAG, SAME),
	INSIDE("ignore-pbs", 0, B, FLAG, SAME, ENV_B("SBATCH_IGNORE_PBS")),
	PASS("ignore-signals", 0, R, WORD, SAME, EACH, SINCE(2605)),
	PASS("immediate", 'I', R | A, WORD, SAME, OPTIONAL, ENV_A("SALLOC_IMMEDIATE")),
	INSIDE("input", 'i', B | R, BYTES, SAME, BEFORE(2302),
	       VARS("SBATCH_INPUT", "SLURM_STDINMODE", NULL)),
	INSIDE("input", 'i', B | R, BYTES, SAME, SINCE(2302),
	       VARS("SBATCH_INPUT", "SLURM_STDINMODE SRUN_INPUT", NULL)),
	PASS("interactive", 0, R, FLAG, SAME),
	INSIDE("jobid", 0, R, JOB_ID, SAME, ENV_R("SLURM_JOB_ID")),
	PASS("job-name", 'J', ALL, TEXT, SAME, VARS("SBATCH_JOB_NAME", "SLURM_JOB_NAME", NULL)),
	INSIDE("kill-command", 'K', A, WORD, SAME, OPTIONAL, ENV_A("SALLOC_KILL_CMD")),
	PASS("kill-on-bad-exit", 'K', R, WORD, SAME, OPTIONAL, ENV_R("SLURM_KILL_BAD_EXIT")),
	PASS("kill-on-invalid-dep", 0, B, WORD, SAME),
	PASS("label", 'l', R, FLAG, SAME, ENV_R("SLURM_LABELIO")),
	PASS("licenses", 'L', ALL, EXPRESSION, SAME, EACH),
	PASS("mail-type", 0, ALL, WORD, SAME, EACH),
	PASS("mail-user", 0, ALL, MAIL, SAME, EACH),
	PASS("threads", 'T', R, WORD, SAME, ENV_R("SLURM_THREADS")),
	PASS("mcs-label", 0, ALL, WORD, SAME),
	PASS("mem", 0, ALL, WORD, COUNTED, ENV("MEM_PER_NODE")),
	PASS("mem-bind", 0, ALL, WORD, SAME, EACH, ENV("MEM_BIND")),
	PASS("mem-per-cpu", 0, ALL, WORD, COUNTED, EACH, ENV("MEM_PER_CPU")),
	PASS("mem-per-gpu", 0, ALL, WORD, COUNTED, EACH, ENV("MEM_PER_GPU")),
	PASS("mem-update", 0, ALL, WORD, SAME, SINCE(2605)),
	PASS("mincpus", 0, ALL, WORD, COUNTED, EACH),
	INSIDE("mpi", 0, R, WORD, SAME, ENV_R("SLURM_MPI_TYPE")),
	PASS("msg-timeout", 0, R, WORD, SAME),
	INSIDE("multi-prog", 0, R, FLAG, COUNTED, ENV_R("SLURM_SRUN_MULTI")),
	PASS("network", 0, ALL, WORD, COUNTED, EACH, ENV("NETWORK")),
	PASS("nice", 0, ALL, WORD, SAME, OPTIONAL),
	REFUSE("no-allocate", 'Z', R, FLAG,
	       WHY("it would start tasks without a job", "let srun make an allocation")),
	PASS("no-bell", 0, A, FLAG, SAME, ENV_A("SALLOC_NO_BELL"), .cancels = "bell"),
	PASS("no-kill", 'k', ALL, WORD, SAME, OPTIONAL, ENV("NO_KILL")),
	INSIDE("no-shell", 0, A, FLAG, SAME),
	PASS("no-requeue", 0, B, FLAG, SAME, ENV_B("SBATCH_NO_REQUEUE"), .cancels = "requeue"),
	INSIDE("nodefile", 'F', ALL, BYTES, COUNTED, EACH, .cancels = "nodelist"),
	PASS("nodelist", 'w', ALL, HOSTS, COUNTED, EACH, .cancels = "nodefile"),
	PASS("nodes", 'N', ALL, WORD, COUNTED, EACH, ENV_R("SLURM_JOB_NUM_NODES")),
	PASS("ntasks", 'n', ALL, WORD, COUNTED, EACH, ENV_R("SLURM_NPROCS SLURM_NTASKS")),
	PASS("ntasks-per-core", 0, ALL, WORD, CORES, EACH, BEFORE(2302)),
	PASS("ntasks-per-core", 0, ALL, WORD, CORES, EACH, SINCE(2302),
	     ENV_R("SLURM_NTASKS_PER_CORE")),
	PASS("ntasks-per-gpu", 0, ALL, WORD, COUNTED, EACH, ENV_R("SLURM_NTASKS_PER_GPU")),
	PASS("ntasks-per-node", 0, ALL, WORD, COUNTED, EACH, ENV_R("SLURM_NTASKS_PER_NODE")),
	PASS("ntasks-per-socket", 0, ALL, WORD, ALL_CPUS, EACH),
	PASS("ntasks-per-tres", 0, ALL, WORD, COUNTED, EACH, ENV_R("SLURM_NTASKS_PER_TRES")),
	PASS("oom-kill-step", 0, ALL, WORD, SAME, OPTIONAL, SINCE(2411),
	     ENV_R("SLURM_OOM_KILL_STEP")),
	INSIDE("open-mode", 0, B | R, OPEN_MODE, SAME,
	       VARS("SBATCH_OPEN_MODE", "SLURM_OPEN_MODE", NULL)),
	INSIDE("output", 'o', B | R, BYTES, SAME, BEFORE(2302),
	       VARS("SBATCH_OUTPUT", "SLURM_STDOUTMODE", NULL)),
	INSIDE("output", 'o', B | R, BYTES, SAME, SINCE(2302),
	       VARS("SBATCH_OUTPUT", "SLURM_STDOUTMODE SRUN_OUTPUT", NULL)),
	PASS("overcommit", 'O', ALL, FLAG, SAME, EACH, ENV("OVERCOMMIT")),
	PASS("overlap", 0, R, WORD, SAME, OPTIONAL, ENV_R("SLURM_OVERLAP")),
	PASS("oversubscribe", 's', ALL, FLAG, SAME, EACH),
	ALIAS("pack-group", R, "het-group"),
	PASS("parsable", 0, B, FLAG, SAME),
	PASS("parsable", 0, R, FLAG, SAME, SINCE(2605)),
	PASS("partition", 'p', ALL, WORD, COUNTED, EACH, ENV("PARTITION")),
	PASS("power", 0, ALL, WORD, SAME, EACH, BEFORE(2405), ENV("POWER")),
	PASS("prefer", 0, ALL, EXPRESSION, COUNTED),
	PASS("preserve-env", 'E', R, FLAG, SAME),
	PASS("priority", 0, ALL, WORD, SAME),
	PASS("profile", 0, ALL, WORD, SAME, ENV("PROFILE")),
	INSIDE("prolog", 0, R, BYTES, SAME, ENV_R("SLURM_PROLOG")),
	PASS("propagate", 0, B | R, WORD, SAME, OPTIONAL),
	PASS("pty", 0, R, FLAG, SAME, BEFORE(2302)),
	PASS("pty", 0, R, NO_VALUE, SAME, OPTIONAL, SINCE(2302)),
	PASS("qos", 'q', ALL, WORD, SAME, ENV("QOS")),
	PASS("quiet", 'Q', ALL, FLAG, SAME, .argv_only = true),
	PASS("quit-on-interrupt", 0, R, FLAG, SAME),
	REFUSE("reboot", 0, ALL, FLAG,
	       WHY("it would restart nodes", "submit this job from outside the sandbox")),
	PASS("relative", 'r', R, WORD, SAME, EACH),
	PASS("requeue", 0, B, FLAG, SAME, BEFORE(2511), ENV_B("SBATCH_REQUEUE"),
	     .cancels = "no-requeue"),
	PASS("requeue", 0, B, WORD, SAME, OPTIONAL, SINCE(2511), ENV_B("SBATCH_REQUEUE"),
	     .cancels = "no-requeue"),
	PASS("reservation", 0, ALL, WORD, COUNTED, ENV("RESERVATION")),
	PASS("resources", 0, ALL, EXPRESSION, ANY_WHOLE, EACH, SINCE(2511)),
	PASS("resv-ports", 0, R, WORD, SAME, OPTIONAL, EACH, ENV_R("SLURM_RESV_PORTS")),
	PASS("resv-ports", 0, B | A, WORD, SAME, OPTIONAL, EACH, SINCE(2405)),
	PASS("segment", 0, ALL, WORD, ANY_NODES, EACH, SINCE(2405), BEFORE(2505)),
	PASS("segment", 0, ALL, WORD, ANY_NODES, EACH, SINCE(2505), ENV_OWN("SEGMENT_SIZE")),
	REFUSE("send-libs", 0, R, BYTES, OPTIONAL, ENV_R("SLURM_SEND_LIBS"), WHY_BROADCAST),
	PASS("signal", 0, ALL, WORD, SAME, ENV("SIGNAL")),
	PASS("slurmd-debug", 0, R, WORD, SAME, ENV_R("SLURMD_DEBUG")),
	PASS("sockets-per-node", 0, ALL, WORD, LAYOUT, EACH, ENV_R("SLURM_NSOCKETS_PER_NODE")),
	PASS("spread-job", 0, ALL, FLAG, SPREAD, EACH, ENV("SPREAD_JOB")),
	PASS("spread-segments", 0, ALL, FLAG, SAME, EACH, SINCE(2511), ENV("SPREAD_SEGMENTS")),
	PASS("stepmgr", 0, ALL, FLAG, SAME, SINCE(2405)),
	PASS("switch-count", 0, ALL, WORD, SAME, EACH, .unnamed = true, ENV("REQ_SWITCH")),
	PASS("switch-wait", 0, ALL, WORD, SAME, EACH, .unnamed = true, ENV("WAIT4SWITCH")),
	PASS("switches", 0, ALL, WORD, SAME, EACH),
	INSIDE("task-epilog", 0, R, BYTES, SAME, ENV_R("SLURM_TASK_EPILOG")),
	INSIDE("task-prolog", 0, R, BYTES, SAME, ENV_R("SLURM_TASK_PROLOG")),
	ALIAS("tasks-per-node", ALL, "ntasks-per-node"),
	PASS("test-only", 0, B | R, FLAG, SAME),
	PASS("thread-spec", 0, ALL, WORD, WHOLE, EACH, ENV("THREAD_SPEC"), .cancels = "core-spec"),
	PASS("threads-per-core", 0, ALL, WORD, CORES, EACH, ENV("THREADS_PER_CORE")),
	PASS("time", 't', ALL, WORD, COUNTED, ENV("TIMELIMIT")),
	PASS("time-min", 0, ALL, WORD, SAME),
	PASS("tmp", 0, ALL, WORD, SAME, EACH),
	PASS("treewidth", 0, R, WORD, SAME, SINCE(2311)),
	PASS("tres-bind", 0, ALL, SPEC, SAME, EACH, SINCE(2311), ENV("TRES_BIND")),
	PASS("tres-per-task", 0, ALL, SPEC, COUNTED, EACH, SINCE(2302), ENV("TRES_PER_TASK")),
	REFUSE("uid", 0, B, BYTES, WHY_IDENTITY),
	REFUSE("uid", 0, R | A, BYTES, BEFORE(2302), WHY_IDENTITY),
	PASS("unbuffered", 'u', R, FLAG, SAME, ENV_R("SLURM_UNBUFFEREDIO")),
	PASS("use-min-nodes", 0, ALL, FLAG, SAME, EACH, ENV("USE_MIN_NODES")),
	PASS("verbose", 'v', ALL, FLAG, SAME, .argv_only = true, ENV("DEBUG")),
	INSIDE("version", 'V', ALL, FLAG, SAME, .argv_only = true, .stops = true),
	INSIDE("umask", 0, B, UMASK, SAME, EACH, .unnamed = true),
	INSIDE("usage", 0, ALL, FLAG, SAME, .argv_only = true, .stops = true),
	PASS("wait", 'W', B, FLAG, SAME, ENV_B("SBATCH_WAIT")),
	PASS("wait", 'W', R, WORD, SAME, ENV_R("SLURM_WAIT")),
	PASS("wait-all-nodes", 0, B | A, WORD, SAME,
	     VARS("SBATCH_WAIT_ALL_NODES", NULL, "SALLOC_WAIT_ALL_NODES")),
	PASS("wait-for-children", 0, R, FLAG, SAME, SINCE(2505)),
	PASS("wckey", 0, ALL, TEXT, SAME, ENV("WCKEY")),
	PASS("whole", 0, R, FLAG, SAME),
	INSIDE("wrap", 0, B, BYTES, SAME, .argv_only = true),
	REFUSE("x11", 0, R | A, BYTES, OPTIONAL,
	       WHY("it would open your display to the job", "write plots and images to files")),
	/* The plugin's own option. Every job from a jail is jailed, with or without it. */
	INSIDE("sjail", 0, ALL, FLAG, SAME),
};
/* clang-format on */

const size_t option_rule_count = ARRAY_LEN(option_rules);

const struct variable_rule variable_rules[] = {
	{ "SLURM_ARBITRARY_NODELIST", R, TYPE_EXPRESSION },
	{ "SLURM_ARRAY_JOB_ID", R, TYPE_WORD },
	{ "SLURM_ARRAY_TASK_ID", R, TYPE_WORD },
	{ "SLURM_DIST_PLANESIZE", ALL, TYPE_WORD },
	{ "SLURM_EXIT_ERROR", ALL, TYPE_WORD },
	{ "SLURM_EXIT_IMMEDIATE", R | A, TYPE_WORD },
	{ "SLURM_HET_SIZE", R, TYPE_WORD },
	{ "SLURM_NTASKS_PER_CORE", A, TYPE_WORD },
	{ "SLURM_NTASKS_PER_GPU", A, TYPE_WORD },
	{ "SLURM_NTASKS_PER_NODE", A, TYPE_WORD },
	{ "SLURM_NTASKS_PER_SOCKET", A, TYPE_WORD },
	{ "SLURM_NTASKS_PER_TRES", A, TYPE_WORD },
	/* Never SLURM_PMIX_TMPDIR: root makes and removes directories there. */
	{ "SLURM_PMIX_DIRECT_CONN", R, TYPE_WORD },
	{ "SLURM_PMIX_DIRECT_CONN_EARLY", R, TYPE_WORD },
	{ "SLURM_PMIX_DIRECT_CONN_UCX", R, TYPE_WORD },
	{ "SLURM_PMIX_FENCE", R, TYPE_WORD },
	{ "SLURM_PMIX_FENCE_BARRIER", R, TYPE_WORD },
	{ "SLURM_PMIX_RING_WIDTH", R, TYPE_WORD },
	{ "SLURM_PMIX_SAMEARCH", R, TYPE_WORD },
	{ "SLURM_PMIX_TIMEOUT", R, TYPE_WORD },
	{ "SLURM_PMI_KVS_DUP_KEYS", R, TYPE_WORD },
	{ "SLURM_SRUN_REDUCE_TASK_EXIT_MSG", R, TYPE_WORD },
	{ "SLURM_STEP_GRES", R, TYPE_SPEC },
	{ "SLURM_TIME_FORMAT", ALL, TYPE_SPEC },
	{ "SRUN_DEBUG", R, TYPE_WORD },
};

const size_t variable_rule_count = ARRAY_LEN(variable_rules);

int release_built_for(void)
{
	return SLURM_VERSION_MAJOR(SLURM_VERSION_NUMBER) * 100 +
	       SLURM_VERSION_MINOR(SLURM_VERSION_NUMBER);
}

static size_t client_index(enum submit_client client)
{
	return (size_t)__builtin_ctz(client);
}

const char *client_name(enum submit_client client)
{
	static const char *const names[CLIENT_COUNT] = { "sbatch", "srun", "salloc" };

	return names[client_index(client)];
}

bool rule_applies(const struct option_rule *rule, enum submit_client client, int release)
{
	return (rule->clients & client) && release >= rule->since &&
	       (rule->before == 0 || release < rule->before);
}

static const struct option_rule *row_named(const char *name, enum submit_client client, int release)
{
	for (size_t i = 0; i < option_rule_count; i++) {
		const struct option_rule *rule = &option_rules[i];

		if (streq(rule->name, name) && rule_applies(rule, client, release))
			return rule;
	}
	return NULL;
}

const struct option_rule *rule_find(const char *name, enum submit_client client, int release)
{
	const struct option_rule *rule = row_named(name, client, release);

	return rule && rule->use == USE_ALIAS ? row_named(rule->same_as, client, release) : rule;
}

void rule_variables(const struct option_rule *rule, enum submit_client client, struct strv *names)
{
	const char *list = rule->variables[client_index(client)];

	if (list)
		strv_split(names, list, " ");
}
