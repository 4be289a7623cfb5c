/* The config layers below `enforce`, the seal, and the frozen form. */
#include "policy/merge.h"
#include "tests/unit/policy-fixture.h"

#define FS(text) "{'filesystem':{" text "}}"
#define NET(text) "{'network':{" text "}}"
#define LIMITS(text) "{'slurm':{'limits':{" text "}}}"
#define TIGHTEN "a project"

/* clang-format off */
static const struct row rows[] = {
	{ "defaults",
	  .gives = "network.mode=proxy; filesystem.home=private; env.mode=filter; backend=auto;"
		   "slurm.scope=project; filesystem.rw=nothing; state_dir=@/home/.local/state/sjail" },
	{ "lists add up in the order of the layers",
	  .profile = NET("'allow':['a.example.org']"), .site = NET("'allow':['b.example.org']"),
	  .user = NET("'allow':['c.example.org']"), .flags = NET("'allow':['d.example.org']"),
	  .gives = "network.allow=a.example.org, b.example.org, c.example.org, d.example.org" },
	{ "the site overrides a profile", .profile = NET("'mode':'none'"),
	  .site = NET("'mode':'cluster'"), .gives = "network.mode=cluster" },
	{ "the user overrides the site", .site = NET("'mode':'none'"), .user = NET("'mode':'host'"),
	  .gives = "network.mode=host" },
	{ "a flag overrides the user", .user = NET("'mode':'host'"), .flags = NET("'mode':'none'"),
	  .gives = "network.mode=none" },
	{ "--no-config skips the user alone", .no_config = true, .site = "{'tools':'full'}",
	  .user = "not JSON", .project_file = NET("'mode':'none'"),
	  .gives = "tools=full; network.mode=none" },
	{ "null lifts a limit", .site = LIMITS("'nodes':2"), .user = LIMITS("'nodes':null"),
	  .gives = "slurm.limits.nodes=null" },
	{ "XDG_CONFIG_HOME moves the config", .env = "XDG_CONFIG_HOME=@/scratch",
	  .user = "{'tools':'full'}", .gives = "tools=default" },
	{ "XDG_STATE_HOME moves the state", .env = "XDG_STATE_HOME=@/scratch",
	  .gives = "state_dir=@/scratch/sjail" },

	{ "the nearest project section wins",
	  .user = "{'projects':{'@/work/atlas':{'tools':'full'},"
		  "'@/work':{'tools':'minimal','modules':['gcc']},'@/work/other':{'modules':['no']},"
		  "'@/work/atl':{'modules':['no']}}}",
	  .gives = "tools=full; modules=gcc" },
	{ "another project's section is checked too",
	  .user = "{'projects':{'@/work/other':{'tols':'full'}}}",
	  .refuses = "unknown key 'projects.@/work/other.tols'" },
	{ "another project's section may name an unset variable",
	  .user = "{'projects':{'@/work/other':" FS("'ro':['$UNSET/x']") "}}",
	  .gives = "filesystem.ro=nothing" },
	{ "a section is not lent through a planted link",
	  .user = "{'projects':{'@/work/atlas/planted/../../work':{'tools':'full'}}}",
	  .gives = "tools=default" },

	{ "~ and variables are expanded", .env = "DATA=@/data",
	  .user = FS("'ro':['~/a','$DATA/b','${DATA}c','${UNSET:-~/d}','/$$e','$SJAIL_PROJECT/f']"),
	  .gives = "filesystem.ro=@/home/a, @/data/b, @/datac, @/home/d, /$e, @/work/atlas/f" },
	{ "paths are cleaned, and relative to the project",
	  .user = FS("'hide':['.env','@//data/./open/','../other']"),
	  .gives = "filesystem.hide=@/work/atlas/.env, @/data/open, @/work/other" },
	{ "spaces and accents are kept", .user = FS("'ro':['~/Mes données/été','/caf\\u00e9']"),
	  .gives = "filesystem.ro=@/home/Mes données/été, /café" },
	{ "a flag's $ is literal", .flags = FS("'ro':['/a$b']"), .gives = "filesystem.ro=/a$b" },
	{ "an unset variable is an error", .user = FS("'rw':['$UNSET/x']"),
	  .refuses = "config.json: filesystem.rw: $UNSET is not set; fix: set it" },
	{ "an empty variable is an error", .env = "EMPTY=", .user = FS("'rw':['$EMPTY/x']"),
	  .refuses = "$EMPTY is not set" },
	{ "an open brace is an error", .user = FS("'rw':['${HOME/x']"), .refuses = "cannot expand" },
	{ "~name must be a user", .user = FS("'rw':['~no-such-user/x']"),
	  .refuses = "cannot expand ~no-such-user" },
	{ "state_dir must be absolute", .user = "{'state_dir':'state'}",
	  .refuses = "is not an absolute path" },

	{ "an unknown key names the nearest", .user = NET("'alow':[]"),
	  .refuses = "config.json: unknown key 'network.alow'; "
		     "fix: the nearest valid key is 'network.allow'" },
	{ "a key in the wrong section", .user = "{'hide':[]}",
	  .refuses = "the nearest valid key is 'filesystem.hide'" },
	{ "a dotted key", .user = "{'network.mode':'none'}", .refuses = "write each part" },
	{ "an internal key is unknown", .user = "{'uid':0}", .refuses = "unknown key 'uid'" },
	{ "a user has no enforce section", .user = "{'enforce':{}}", .refuses = "only the top" },
	{ "an enforce key is the site's", .site = "{'deny_rw':['/']}", .refuses = "belongs in the" },
	{ "a string for a list", .user = FS("'ro':'/data'"),
	  .refuses = "config.json: filesystem.ro: expected a list of strings, found a string" },
	{ "a string for a boolean", .user = FS("'host_tmp':'false'"),
	  .refuses = "expected true or false, found a string" },
	{ "a list for a section", .user = "{'network':[]}", .refuses = "network: expected an object" },
	{ "a wrong choice", .user = NET("'mode':'off'"),
	  .refuses = "expected proxy, none, cluster or host, found 'off'" },
	{ "a fraction", .user = LIMITS("'nodes':1.5"), .refuses = "expected a whole number" },
	{ "a negative number", .user = LIMITS("'nodes':-1"), .refuses = "a number from 0 to" },
	{ "a huge number", .user = LIMITS("'nodes':99999999999999999999"), .refuses = "from 0 to" },
	{ "an empty value", .user = FS("'rw':['']"), .refuses = "a value is empty" },
	{ "a control character", .user = FS("'rw':['C:\\temp']"), .refuses = "control character" },
	{ "a later version", .user = "{'version':2}", .refuses = "this sjail reads version 1" },
	{ "an upstream that is not HTTP", .user = NET("'upstream':'socks5://example.org'"),
	  .refuses = "not the URL of an HTTP proxy" },
	{ "a SPANK option with dashes", .site = "{'slurm':{'options':['--x11']}}",
	  .refuses = "does not describe an option" },

	{ "a project tightens",
	  .project_file = "{'network':{'mode':'none','deny':['example.org']},'env':{'drop':['A*']},"
			  "'filesystem':{'hide':['.env'],'home':'tmpfs'},"
			  "'slurm':{'limits':{'cpus':4}}}",
	  .gives = "network.mode=none; network.deny=example.org; env.drop=A*; slurm.limits.cpus=4;"
		   "filesystem.hide=@/work/atlas/.env; filesystem.home=tmpfs" },
	{ "a project cannot loosen a mode", .project_file = NET("'mode':'host'"), .refuses = TIGHTEN },
	{ "a project cannot allow", .project_file = NET("'allow':['*']"), .refuses = TIGHTEN },
	{ "a project cannot map", .project_file = FS("'ro':['/']"), .refuses = TIGHTEN },
	{ "a project cannot unprotect", .project_file = FS("'unprotect':['.']"), .refuses = TIGHTEN },
	{ "a project cannot set", .project_file = "{'env':{'set':{'A':'b'}}}", .refuses = TIGHTEN },
	{ "a project cannot move the state", .project_file = "{'state_dir':'/x'}", .refuses = TIGHTEN },
	{ "a project cannot expire the log", .project_file = "{'audit':{'keep_days':0}}",
	  .refuses = TIGHTEN },
	{ "a project cannot undo a flag", .flags = NET("'mode':'none'"),
	  .project_file = NET("'mode':'proxy'"), .gives = "network.mode=none" },
	{ "a project cannot raise a limit", .user = LIMITS("'cpus':4,'gpus':1"),
	  .project_file = LIMITS("'cpus':8,'gpus':null"),
	  .gives = "slurm.limits.cpus=4; slurm.limits.gpus=1" },
	{ "a project narrows the partitions", .user = LIMITS("'partitions':['a','b']"),
	  .project_file = LIMITS("'partitions':['b','c']"), .gives = "slurm.limits.partitions=b" },
	{ "a project cannot empty the partitions", .user = LIMITS("'partitions':['a']"),
	  .project_file = LIMITS("'partitions':[]"), .gives = "slurm.limits.partitions=a" },
	{ "a project cannot swap the partitions", .user = LIMITS("'partitions':['a']"),
	  .project_file = LIMITS("'partitions':['c']"), .refuses = TIGHTEN },
	{ "a project cannot read a variable", .env = "TOKEN=x", .project_file = FS("'hide':['/$TOKEN']"),
	  .refuses = "$TOKEN cannot be used here" },
	{ "a project has no sections", .project_file = "{'projects':{}}", .refuses = "only the top" },

	{ "the project cannot be /", .project = "/", .refuses = "your whole home" },
	{ "the project cannot be the home", .project = "@/home", .refuses = "your whole home" },
	{ "the project cannot hold the home", .project = "@", .refuses = "your whole home" },
	{ "the project must exist", .project = "@/none", .refuses = "No such file" },
	{ "the project must be a directory", .project = "@/scratch/f", .refuses = "not a directory" },
	{ "the project cannot hold the config", .user = "{}", .project = "@/home/.config",
	  .refuses = "in a place that the jail can write" },
	{ "the config cannot be writable", .flags = FS("'rw':['~/.config']"),
	  .refuses = "the jail could change your config" },
	{ "the state cannot be writable", .user = "{'state_dir':'@/work/atlas/state'}",
	  .refuses = "the jail could change sjail" },
	{ "the state cannot be seen", .flags = FS("'ro':['~/.local/state/sjail/projects']"),
	  .refuses = "which no jail may see" },
	{ "the state cannot hold the home", .user = "{'state_dir':'~'}", .refuses = "holds your home" },
	{ "the installation cannot be writable", .flags = FS("'rw':['" PKGDATADIR "']"),
	  .refuses = "the jail could change sjail" },
	{ "the CA file cannot be writable", .user = NET("'ca_file':'@/work/atlas/ca.pem'"),
	  .refuses = "the jail could change network.ca_file" },
#ifdef WITH_SLURM
	{ "Slurm's clients cannot be writable", .user = "{'slurm':{'bindir':'@/bin'}}",
	  .flags = FS("'rw':['@/bin']"), .refuses = "in a place that the jail can write" },
#endif
	{ "a link of the user's own can be writable", .flags = FS("'rw':['@/alias']"),
	  .gives = "filesystem.rw=@/alias" },
	{ "a planted link grants nothing", .user = FS("'ro':['planted']"),
	  .refuses = "that a jail could have planted" },
};
/* clang-format on */

static void a_link_in_an_earlier_project_is_distrusted(void **state)
{
	auto_policy struct policy first = { 0 };
	struct err err;

	(void)state;
	assert_int_equal(load(&first, &(struct row){ 0 }, &err), 0);
	check(&(struct row){ .project = "@/work/atlas/planted",
			     .gives = "real_project=@/data/secret" });
	free(policy_state_subdir(&first, "home", &err));
	check(&(struct row){ .project = "@/work/atlas/planted", .refuses = "could have planted" });
	check(&(struct row){ .project = "@/work/other",
			     .flags = FS("'ro':['@/work/atlas/planted']"),
			     .refuses = "could have planted" });
}

static void accents_match_in_either_form(void **state)
{
	(void)state;
	put("data/\u00e9t\u00e9/f", "");
	put("data/C\u030cech/f", "");
	check(&(struct row){ .user = FS("'ro':['@/data/e\u0301te\u0301','@/data/\u010cech']"),
			     .gives = "filesystem.ro=@/data/\u00e9t\u00e9, @/data/C\u030cech" });
	check(&(struct row){ .user = "{'projects':{'@/data/\u010cech':{'tools':'full'}}}",
			     .project = "@/data/C\u030cech",
			     .gives = "tools=full" });
	check(&(struct row){
		.user = FS("'hide':['/e\u0301\u00e7']"),
		.gives = "filesystem.hide=/e\u0301\u00e7, /\u00e9\u00e7, /e\u0301c\u0327" });
}

static void a_config_behind_a_dead_link_does_not_lapse(void **state)
{
	(void)state;
	put_link("home/.config", "@/unmounted");
	check(&(struct row){ .refuses = "@/home/.config is a link to nothing" });
}

static void a_project_file_must_be_a_plain_file(void **state)
{
	auto_free char *path = spell("@/work/atlas/.sjail.json");

	(void)state;
	put_link("work/atlas/.sjail.json", "@/data/secret/f");
	check(&(struct row){ .refuses = ".sjail.json is a link" });
	assert_int_equal(unlink(path), 0);
	assert_int_equal(mkfifo(path, 0600), 0);
	check(&(struct row){ .refuses = "not a regular file" });
}

static char *long_list(size_t count, int length)
{
	struct buf text = { 0 };

	buf_add_str(&text, "{'env':{'drop':[");
	for (size_t i = 0; i < count; i++)
		buf_addf(&text, "'V%0*zu',", length - 1, i);
	buf_add_str(&text, "]}}");
	return buf_take(&text);
}

static void check_size(bool project, size_t count, int length, const char *refuses)
{
	auto_free char *text = long_list(count, length);

	check(&(struct row){ .user = project ? "{}" : text,
			     .project_file = project ? text : "{}",
			     .gives = "tools=default",
			     .refuses = refuses });
}

static void sizes_are_limited(void **state)
{
	(void)state;
	check_size(false, CONFIG_LIST_MAX, 8, NULL);
	check_size(false, CONFIG_LIST_MAX + 1, 8, "more than 4096 entries");
	check_size(true, PROJECT_CONFIG_LIST_MAX, 8, NULL);
	check_size(true, PROJECT_CONFIG_LIST_MAX + 1, 8, "more than 256 entries");
	check_size(false, 1, CONFIG_VALUE_MAX - 1, NULL);
	check_size(false, 1, CONFIG_VALUE_MAX, "longer than 4095 bytes");
	check_size(false, 1024, 1024, "larger than 1024 KiB");
	check_size(true, 64, 1024, "larger than 64 KiB");
}

static struct json_object *frozen_sample(void)
{
	const struct row row = { .user = "{'env':{'set':{'A':'b c'}},'limits':{'processes':9},"
					 "'filesystem':{'ro':['@/alias','/absent']}}",
				 .flags = FS("'hide':['/\xff\\n']") };
	auto_policy struct policy policy = { 0 };
	struct err err;

	assert_int_equal(load(&policy, &row, &err), 0);
	return policy_freeze(&policy);
}

static void thawing_gives_what_was_frozen(void **state)
{
	auto_json struct json_object *frozen = frozen_sample(), *again = NULL;
	auto_policy struct policy policy = { 0 };
	struct err err;

	(void)state;
	assert_int_equal(policy_thaw(&policy, frozen, &err), 0);
	assert_gives(&policy, "env.set=A=b c; limits.processes=9; filesystem.hide=/\xff\n");
	assert_true(ends_with(policy.fs.ro.v[0].real, "/data/secret"));
	assert_null(policy.fs.ro.v[1].real);
	assert_int_equal(policy_source(&policy, "limits.processes")->layer, LAYER_USER);
	again = policy_freeze(&policy);
	assert_string_equal(json_text(again), json_text(frozen));
}

static void a_strange_frozen_policy_is_refused(void **state)
{
	static const char *const changes[][3] = {
		{ "version", "3", "not of a version from 1 to 2" },
		{ "filesystem.shred", "[]", "an unknown 'filesystem.shred'" },
		{ "network.mode", "\"open\"", "an invalid 'network.mode'" },
		{ "uid", "-1", "an invalid 'uid'" },
		{ "real_project", "\"/a/../b\"", "an invalid 'real_project'" },
		{ "filesystem.rw", "[[\"tmp\",\"user\",\"\"]]", "an invalid 'filesystem.rw'" },
		{ "filesystem.rw", "[[\"/tmp\",\"root\",\"\"]]", "an invalid 'filesystem.rw'" },
		{ "state_dir", NULL, "lacks 'state_dir'" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_LEN(changes); i++) {
		auto_json struct json_object *frozen = frozen_sample();
		auto_policy struct policy policy = { 0 };
		struct err err;

		json_object_object_del(frozen, changes[i][0]);
		if (changes[i][1])
			json_object_object_add(frozen, changes[i][0],
					       json_tokener_parse(changes[i][1]));
		assert_int_equal(policy_thaw(&policy, frozen, &err), -1);
		assert_says(&err, changes[i][2]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_NEW_DIRECTORY(a_link_in_an_earlier_project_is_distrusted),
		IN_NEW_DIRECTORY(accents_match_in_either_form),
		IN_NEW_DIRECTORY(a_config_behind_a_dead_link_does_not_lapse),
		IN_NEW_DIRECTORY(a_project_file_must_be_a_plain_file),
		IN_NEW_DIRECTORY(sizes_are_limited),
		IN_NEW_DIRECTORY(thawing_gives_what_was_frozen),
		IN_NEW_DIRECTORY(a_strange_frozen_policy_is_refused),
	};

	return run_rows(rows, ARRAY_LEN(rows)) + cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
