/* The site's `enforce` section: at the start, on a node, and for enforce.jobs. */
#include <pwd.h>

#include "policy/forced.h"
#include "tests/unit/policy-fixture.h"

#define ENFORCE(text) "{'enforce':" text "}"
#define FS(text) "{'filesystem':{" text "}}"
#define NET(text) "{'network':{" text "}}"
#define ENV(text) "{'env':{" text "}}"
#define LIMITS(text) "{'slurm':{'limits':{" text "}}}"
/* The fixture reads an apostrophe as a quote, so the match starts after it. */
#define BY(name) "s rule enforce." name " (" SYSCONFDIR "/sjail/policy.json"

/* clang-format off */
static const struct row rows[] = {
	{ "a lock replaces the default", .site = ENFORCE(NET("'mode':'none'")),
	  .gives = "network.mode=none" },
	{ "a flag cannot lift a lock", .site = ENFORCE(NET("'mode':'proxy'")),
	  .flags = NET("'mode':'host'"), .refuses = BY("network.mode") },
	{ "a config cannot lift a lock", .site = ENFORCE(NET("'mode':'proxy'")),
	  .user = NET("'mode':'cluster'"), .refuses = "network.mode cluster (from @/home/.config" },
	{ "a project section cannot lift a lock", .site = ENFORCE(NET("'mode':'proxy'")),
	  .user = "{'projects':{'@/work':" NET("'mode':'host'") "}}", .refuses = BY("network.mode") },
	{ "a profile is cut back", .site = ENFORCE(NET("'mode':'none','allow':[]")),
	  .profile = NET("'mode':'host','allow':['example.org']"),
	  .gives = "network.mode=none; network.allow=nothing" },
	{ "--no-config lifts nothing", .no_config = true, .site = ENFORCE(ENV("'mode':'clear'")),
	  .gives = "env.mode=clear" },
	{ "a project cannot lift a lock", .site = ENFORCE(NET("'mode':'none'")),
	  .project_file = NET("'mode':'proxy'"), .gives = "network.mode=none" },
	{ "a stricter choice is fine", .site = ENFORCE(NET("'mode':'proxy'")),
	  .flags = NET("'mode':'none'"), .gives = "network.mode=none" },
	{ "a default beside a lock makes it a cap",
	  .site = "{'network':{'mode':'proxy'},'enforce':" NET("'mode':'cluster'") "}",
	  .gives = "network.mode=proxy" },
	{ "a choice with no order is exact", .site = ENFORCE("{'slurm':{'entry':'spank'}}"),
	  .user = "{'slurm':{'entry':'launcher'}}", .refuses = BY("slurm.entry") },
	{ "a variable cannot move a locked state", .site = ENFORCE("{'state_dir':'@/scratch/state'}"),
	  .env = "XDG_STATE_HOME=@/data/open", .gives = "state_dir=@/scratch/state" },
	{ "syslog stays on", .site = ENFORCE("{'audit':{'syslog':true}}"),
	  .user = "{'audit':{'syslog':false}}", .refuses = BY("audit.syslog") },
	{ "retention cannot shrink", .site = ENFORCE("{'audit':{'keep_days':365}}"),
	  .user = "{'audit':{'keep_days':364}}", .refuses = BY("audit.keep_days") },
	{ "retention can grow", .site = ENFORCE("{'audit':{'keep_days':365}}"),
	  .user = "{'audit':{'keep_days':null}}", .gives = "audit.keep_days=null" },

	{ "a rule cannot map the home that a lock keeps out", .site = ENFORCE(FS("'home':'private'")),
	  .flags = FS("'ro':['~']"), .refuses = BY("filesystem.home") },
	{ "a rule cannot map the /tmp that a lock keeps out", .site = ENFORCE(FS("'host_tmp':false")),
	  .flags = FS("'ro':['/tmp']"), .refuses = BY("filesystem.host_tmp") },
	{ "a project cannot lift a limit with 0", .site = ENFORCE("{'limits':{'processes':99}}"),
	  .project_file = "{'limits':{'processes':0}}", .refuses = "a number from 1 to" },
	{ "a user cannot lift a limit with 0", .site = ENFORCE("{'limits':{'memory_mb':99}}"),
	  .user = "{'limits':{'memory_mb':0}}", .refuses = "a number from 1 to" },
	{ "a limit is a ceiling", .site = ENFORCE(LIMITS("'nodes':4,'gpus':2")),
	  .user = LIMITS("'nodes':2"), .gives = "slurm.limits.nodes=2; slurm.limits.gpus=2" },
	{ "a limit cannot rise", .site = ENFORCE(LIMITS("'nodes':4")), .user = LIMITS("'nodes':5"),
	  .refuses = BY("slurm.limits.nodes") },
	{ "a limit cannot be lifted", .site = ENFORCE(LIMITS("'nodes':4")),
	  .user = LIMITS("'nodes':null"), .refuses = "it says: 4" },
	{ "the site's partitions fill an empty list", .site = ENFORCE(LIMITS("'partitions':['a','b']")),
	  .user = LIMITS("'partitions':[]"), .gives = "slurm.limits.partitions=a, b" },
	{ "a user picks among the partitions", .site = ENFORCE(LIMITS("'partitions':['a','b']")),
	  .user = LIMITS("'partitions':['b']"), .gives = "slurm.limits.partitions=b" },
	{ "a project cannot name another partition", .site = ENFORCE(LIMITS("'partitions':['a']")),
	  .project_file = LIMITS("'partitions':['c']"), .refuses = BY("slurm.limits.partitions") },

	{ "denials are added",
	  .site = ENFORCE("{'filesystem':{'hide':['@/data/secret'],'protect':['Makefile']},"
			  "'network':{'deny':['example.org']},'seccomp':{'deny':['ptrace']}}"),
	  .flags = FS("'ro':['@/data']"),
	  .gives = "filesystem.hide=@/data/secret; filesystem.protect=@/work/atlas/Makefile;"
		   "network.deny=example.org; seccomp.deny=ptrace; filesystem.ro=@/data" },
	{ "a hidden path cannot be mapped", .site = ENFORCE(FS("'hide':['@/data/secret']")),
	  .flags = FS("'ro':['@/data/secret/f']"), .refuses = BY("filesystem.hide") },
	{ "nor through a link", .site = ENFORCE(FS("'hide':['@/data/secret']")),
	  .flags = FS("'ro':['@/alias']"), .refuses = BY("filesystem.hide") },
	{ "nor when the site names the link", .site = ENFORCE(FS("'hide':['@/alias']")),
	  .flags = FS("'rw':['@/data/secret']"), .refuses = BY("filesystem.hide") },
	{ "nor as a directory of PATH", .site = ENFORCE(FS("'hide':['@/data/secret']")),
	  .user = ENV("'path':['@/alias']"), .refuses = BY("filesystem.hide") },
	{ "nor as the project", .site = ENFORCE(FS("'hide':['@/data/secret']")), .project = "@/alias",
	  .refuses = BY("filesystem.hide") },
	{ "nor as the home", .site = ENFORCE(FS("'hide':['@/data/secret']")), .env = "HOME=@/alias",
	  .flags = FS("'home':'read'"), .refuses = "through enforce.filesystem.hide" },
	{ "a protected path cannot be lifted", .site = ENFORCE(FS("'protect':['.git/hooks']")),
	  .user = FS("'unprotect':['.git']"), .refuses = BY("filesystem.protect") },
	{ "an enforced rule reads no variable", .site = ENFORCE(FS("'hide':['$DATA']")),
	  .env = "DATA=/x", .refuses = "$DATA cannot be used here" },

	{ "writing within the ceiling", .site = ENFORCE(FS("'rw':['@/data']")),
	  .flags = FS("'rw':['@/data/open']"), .gives = "filesystem.rw=@/data/open" },
	{ "a ceiling grants nothing", .site = ENFORCE(FS("'rw':['@/data']")),
	  .gives = "filesystem.rw=nothing" },
	{ "writing above the ceiling", .site = ENFORCE(FS("'rw':['@/data/open']")),
	  .flags = FS("'rw':['@/data']"), .refuses = BY("filesystem.rw") },
	{ "a user's link does not move a ceiling", .site = ENFORCE(FS("'rw':['@/alias']")),
	  .flags = FS("'rw':['@/alias']"), .refuses = BY("filesystem.rw") },
	{ "the host's /tmp is writing too", .site = ENFORCE(FS("'rw':[]")),
	  .user = FS("'host_tmp':true"), .refuses = "through enforce.filesystem.rw" },
	{ "a ceiling on reading binds writing", .site = ENFORCE(FS("'ro':['@/data/open']")),
	  .flags = FS("'rw':['@/scratch']"), .refuses = BY("filesystem.ro") },
	{ "and PATH", .site = ENFORCE(FS("'ro':['@/data/open']")), .user = ENV("'path':['@/scratch']"),
	  .refuses = BY("filesystem.ro") },
	{ "and copies from a borrowed home", .site = ENFORCE(FS("'ro':['@/data/open']")),
	  .env = "HOME=@/data/secret", .flags = FS("'copy':['~/f']"), .refuses = BY("filesystem.ro") },
	{ "deny_rw binds a child", .site = ENFORCE("{'deny_rw':['@/data']}"),
	  .flags = FS("'rw':['@/alias']"), .refuses = BY("deny_rw") },
	{ "deny_rw binds a parent", .site = ENFORCE("{'deny_rw':['@/data/secret']}"),
	  .flags = FS("'rw':['@/data']"), .refuses = BY("deny_rw") },
	{ "deny_rw binds the project", .site = ENFORCE("{'deny_rw':['@/work']}"),
	  .refuses = BY("deny_rw") },
	{ "deny_rw allows reading", .site = ENFORCE("{'deny_rw':['@/data']}"),
	  .flags = FS("'ro':['@/data']"), .gives = "filesystem.ro=@/data" },
	{ "a scratch variable does not get round it", .site = ENFORCE("{'deny_rw':['@/data']}"),
	  .user = "{'slurm':{'scratch':['SLURM_JOB_NAME']}}", .refuses = BY("deny_rw") },
	{ "the site's own scratch stays",
	  .site = "{'slurm':{'scratch':['LOCAL']},'enforce':{'deny_rw':['@/data']}}", .node = "{}",
	  .gives = "slurm.scratch=LOCAL" },
	{ "a project within the roots", .site = ENFORCE("{'project_roots':['@/work']}"),
	  .gives = "real_project=@/work/atlas" },
	{ "a project outside the roots", .site = ENFORCE("{'project_roots':['@/work']}"),
	  .project = "@/work/atlas/planted", .refuses = BY("project_roots") },

	{ "hosts within the ceiling", .site = ENFORCE(NET("'allow':['*.example.org']")),
	  .flags = NET("'allow':['a.example.org:443']"),
	  .gives = "network.allow=a.example.org:443; net.allow_ceiling=*.example.org" },
	{ "hosts above the ceiling", .site = ENFORCE(NET("'allow':['*.example.org']")),
	  .flags = NET("'allow':['*']"), .refuses = BY("network.allow") },
	{ "direct hosts are hosts too", .site = ENFORCE(NET("'allow':[]")),
	  .user = NET("'direct':['example.org:27000']"), .refuses = BY("network.allow") },
	{ "the host's network does not get round it", .site = ENFORCE(NET("'deny':['example.org']")),
	  .flags = NET("'mode':'host'"), .refuses = "through enforce.network.deny" },
	{ "nor do unfenced jobs", .site = ENFORCE(NET("'allow':[]")),
	  .user = NET("'unfenced_jobs':true"), .refuses = "through enforce.network.allow" },
	{ "the site's credentials are the only ones", .site = ENFORCE("{'credentials':[]}"),
	  .user = "{'credentials':[{'env':'T','host':'example.org','header':'Authorization'}]}",
	  .refuses = BY("credentials") },

	{ "a dropped variable cannot pass", .site = ENFORCE(ENV("'drop':['AWS_*']")),
	  .flags = ENV("'pass':['AWS_PROFILE']"), .refuses = BY("env.drop") },
	{ "a set variable cannot change", .site = ENFORCE(ENV("'set':{'A':'1'}")),
	  .flags = ENV("'set':{'A':'2'}"), .refuses = BY("env.set") },
	{ "passed variables have a ceiling", .site = ENFORCE(ENV("'pass':['LAB_*']")),
	  .flags = ENV("'pass':['LAB_A','*']"), .refuses = "env.pass * (from the command line)" },

	{ "devices within a glob", .site = ENFORCE(FS("'devices':['/dev/nvidia*']")),
	  .user = FS("'devices':['/dev/nvidia-caps/a']"),
	  .gives = "filesystem.devices=/dev/nvidia-caps/a" },
	{ "devices above the ceiling", .site = ENFORCE(FS("'devices':['/dev/nvidia*']")),
	  .user = FS("'devices':['/dev/*']"), .refuses = BY("filesystem.devices") },
	{ "a device as a path", .site = ENFORCE(FS("'devices':[]")), .flags = FS("'rw':['/dev/kvm']"),
	  .refuses = BY("filesystem.devices") },
	{ "a backend off the list", .site = ENFORCE("{'backends':['native']}"),
	  .flags = "{'backend':'landlock'}", .refuses = BY("backends") },
	{ "no backend at all", .site = ENFORCE("{'backends':[]}"), .refuses = "allows no backend" },
	{ "a gap cannot undo a rule", .site = ENFORCE(FS("'hide':['@/data/secret']")),
	  .user = "{'accept_gaps':['hide']}", .refuses = BY("filesystem.hide") },
	{ "unless the site lists it", .site = ENFORCE("{'deny_rw':['/srv'],'accept_gaps':['hide']}"),
	  .user = "{'accept_gaps':['hide']}", .gives = "accept_gaps=hide" },

	{ "a slip in the section", .site = ENFORCE("{'deny_wr':[]}"),
	  .refuses = "the nearest valid key is 'enforce.deny_rw'" },
	{ "another group's section is checked, not applied",
	  .site = ENFORCE("{'groups':{'4000000':{'tols':'full'}}}"),
	  .refuses = "unknown key 'enforce.groups.4000000.tols'" },
	{ "an unknown group stops the start", .site = ENFORCE("{'groups':{'no-such-group':{}}}"),
	  .refuses = "there is no group 'no-such-group'" },

	{ "a node cuts back modes and limits",
	  .flags = "{'network':{'mode':'host'},'slurm':{'limits':{'cpus':64}}}",
	  .node = ENFORCE("{'network':{'mode':'proxy'},'slurm':{'limits':{'cpus':8}}}"),
	  .gives = "network.mode=proxy; slurm.limits.cpus=8" },
	{ "a node cuts back lists", .flags = FS("'rw':['@/scratch','@/data/open'],'ro':['@/alias']"),
	  .node = ENFORCE("{'deny_rw':['@/data'],'filesystem':{'hide':['@/data/secret']}}"),
	  .gives = "filesystem.rw=@/scratch; filesystem.ro=nothing; filesystem.hide=@/data/secret" },
	{ "a node widens nothing", .site = ENFORCE(FS("'hide':['@/data/secret']")),
	  .node = "{'filesystem':{'rw':['@/data']},'enforce':" NET("'mode':'host'") "}",
	  .gives = "network.mode=proxy; filesystem.rw=nothing; filesystem.hide=@/data/secret" },
	{ "a node does not raise a ceiling",
	  .site = ENFORCE("{'network':{'allow':['a.example.org','*.example.net']},"
			  "'filesystem':{'devices':[]},'backends':['native','bwrap']}"),
	  .node = ENFORCE("{'network':{'allow':['*.example.org','b.example.net','example.com']},"
			  "'filesystem':{'devices':['/dev/kfd']},'backends':['native','landlock']}"),
	  .gives = "net.allow_ceiling=b.example.net, a.example.org; fs.device_ceiling=nothing;"
		   "backends=native" },
	{ "a node with no backend in common refuses", .site = ENFORCE("{'backends':['native']}"),
	  .node = ENFORCE("{'backends':['bwrap']}"), .refuses = BY("backends") },
	{ "a node refuses a project", .node = ENFORCE("{'project_roots':['@/scratch']}"),
	  .refuses = BY("project_roots") },
	{ "a node leaves the state where it is", .node = ENFORCE("{'state_dir':'@/scratch/state'}"),
	  .gives = "state_dir=@/home/.local/state/sjail" },
	{ "a node refuses a misspelt section", .node = "{'enforse':{}}",
	  .refuses = "the nearest valid key is 'enforce'" },
	{ "a node needs no variable of the site's defaults", .node = FS("'rw':['$SCRATCH']"),
	  .gives = "filesystem.rw=nothing" },
};
/* clang-format on */

static void a_group_replaces_ceilings_and_adds_denials(void **state)
{
	auto_free char *site = xasprintf(
		ENFORCE("{'slurm':{'limits':{'gpus':1}},'network':{'allow':['a.example.org']},"
			"'env':{'drop':['A']},'groups':{'%u':{'slurm':{'limits':{'gpus':8}},"
			"'network':{'allow':['b.example.org']},'env':{'drop':['B']}},"
			"'4000000':{'env':{'drop':['C']}}}}"),
		getgid());

	(void)state;
	check(&(struct row){ .site = site,
			     .gives = "slurm.limits.gpus=8; env.drop=A, B;"
				      "net.allow_ceiling=b.example.org" });
	check(&(struct row){ .site = site,
			     .flags = NET("'allow':['a.example.org']"),
			     .refuses = "policy.json, for the group " });
}

static void the_enforced_home_is_the_accounts(void **state)
{
	auto_free char *path = path_join(getpwuid(getuid())->pw_dir, "private");
	auto_free char *gives = xasprintf("filesystem.hide=%s", path);

	(void)state;
	check(&(struct row){ .site = ENFORCE(FS("'hide':['~/private']")), .gives = gives });
}

static void a_node_narrows_the_queued_environment(void **state)
{
	const struct row row = { .user = ENV("'drop':['OWN'],'set':{'MINE':'old'}"),
				 .node = ENFORCE(ENV("'drop':['LAB_*'],'set':{'SITE':'1'}")) };
	auto_policy struct policy policy = { 0 };
	auto_strv struct strv env = { 0 };
	auto_free char *text = NULL;
	struct err err;

	(void)state;
	assert_int_equal(load(&policy, &row, &err), 0);
	strv_split(&env, "LAB_A=1 LAB_B=2 OWN=3 MINE=new SITE=0", " ");
	policy_narrow_env(&policy, &env);
	text = strv_join(&env, " ");
	assert_string_equal(text, "OWN=3 MINE=new SITE=1");
}

static int forces(const char *site)
{
	const struct job_identity job = { .user = "root", .account = "lab", .partition = "ai" };
	struct err err;

	put("site/policy.json", site);
	return forced_verdict(&job, &err);
}

static void jobs_are_forced_by_any_match(void **state)
{
	(void)state;
	assert_int_equal(forces(NULL), 0);
	assert_int_equal(forces("{'filesystem':{'ro':['~/x','$SCRATCH']}}"), 0);
	assert_int_equal(forces(ENFORCE("{'jobs':{'users':['bob'],'groups':['4000000'],"
					"'accounts':['la'],'partitions':['main'],'qos':['ai']}}")),
			 0);
	assert_int_equal(forces(ENFORCE("{'jobs':{'users':['root']}}")), 1);
	assert_int_equal(forces(ENFORCE("{'jobs':{'groups':['root']}}")), 1);
	assert_int_equal(forces(ENFORCE("{'jobs':{'accounts':['lab']}}")), 1);
	assert_int_equal(forces(ENFORCE("{'jobs':{'partitions':['ai']}}")), 1);
	assert_int_equal(forces(ENFORCE("{'jobs':{'qos':['*']}}")), 1);
	assert_int_equal(forces(ENFORCE("{'groups':{'root':{'jobs':{'accounts':['lab']}}}}")), 1);
	assert_int_equal(forces(ENFORCE("{'jobs':{'groups':['no-such-group']}}")), -1);
	assert_int_equal(forces("{'enforse':{'jobs':{'users':['*']}}}"), -1);
}

static void a_fault_matters_only_to_jobs_that_a_rule_may_match(void **state)
{
	static const struct {
		const char *site;
		enum job_verdict verdict;
	} cases[] = {
		{ ENFORCE("{'groups':{'lost':{'slurm':{'limits':{'queued_jobs':9}}}}}"), JOB_FREE },
		{ ENFORCE("{'typo':1,'jobs':{'users':['bob']}}"), JOB_FREE },
		{ ENFORCE("{'typo':1,'jobs':{'users':['root']}}"), JOB_UNKNOWN },
		{ ENFORCE("{'groups':{'lost':{'jobs':{'partitions':['main']}}}}"), JOB_FREE },
		{ ENFORCE("{'groups':{'lost':{'jobs':{'partitions':['ai']}}}}"), JOB_UNKNOWN },
		{ ENFORCE("{'jobs':{'groups':['lost'],'users':['0']}}"), JOB_FORCED },
		{ ENFORCE("{'users':{'bob':{'jobs':{'typo':1}}}}"), JOB_FREE },
		{ ENFORCE("{'users':{'root':{'jobs':{'accounts':['lab']}}}}"), JOB_FORCED },
		{ ENFORCE("{'jobs.users':['root']}"), JOB_UNKNOWN },
		{ ENFORCE("[{'jobs':{'users':['root']}}]"), JOB_UNKNOWN },
		{ "{'enforse':{'jobs':{'users':['bob']}}}", JOB_FREE },
		{ "{'env':{'set':{'jobs':'4'}}}", JOB_FREE },
		{ "{'credentials':[{'jobs':true}],'typo':1}", JOB_FREE },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		if (forces(cases[i].site) != cases[i].verdict)
			fail_msg("%s gives %d", cases[i].site, forces(cases[i].site));
}

static void the_grant_is_asked_for_only_where_it_decides(void **state)
{
	const struct job_identity job = { .user = "root" };
	struct err err;

	(void)state;
	put("site/policy.json", ENFORCE("{'jobs':{'qos':['high']}}"));
	assert_int_equal(forced_verdict(&job, &err), JOB_NEEDS_GRANT);
	put("site/policy.json", ENFORCE("{'jobs':{'qos':['high'],'users':['root']}}"));
	assert_int_equal(forced_verdict(&job, &err), JOB_FORCED);
	put("site/policy.json", ENFORCE("{'users':{'bob':{'jobs':{'qos':['high']}}}}"));
	assert_int_equal(forced_verdict(&job, &err), JOB_FREE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_NEW_DIRECTORY(a_group_replaces_ceilings_and_adds_denials),
		IN_NEW_DIRECTORY(the_enforced_home_is_the_accounts),
		IN_NEW_DIRECTORY(a_node_narrows_the_queued_environment),
		IN_NEW_DIRECTORY(jobs_are_forced_by_any_match),
		IN_NEW_DIRECTORY(a_fault_matters_only_to_jobs_that_a_rule_may_match),
		IN_NEW_DIRECTORY(the_grant_is_asked_for_only_where_it_decides),
	};

	return run_rows(rows, ARRAY_LEN(rows)) + cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
