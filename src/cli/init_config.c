#include "cli/init_config.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/checklist.h"
#include "policy/load.h"

static const char example[] =
	"// Your settings for sjail. To use a line, remove its // and put in your own values.\n"
	"// `man sjail.json` lists every key, and `sjail --check-config FILE` checks this file.\n"
	"{\n"
	"  \"version\": 1,\n"
	"  // \"filesystem\": { \"ro\": [\"/data/reference\"], \"hide\": [\".env\"] },\n"
	"  // \"network\": { \"allow\": [\"data.example.org download\"] },\n"
	"  // \"env\": { \"set\": { \"OMP_NUM_THREADS\": \"1\" } },\n"
	"  // \"slurm\": { \"limits\": { \"gpus\": 2, \"cpu_hours_per_day\": 500 } },\n"
	"  \"projects\": {\n"
	"    // \"~/work/atlas\": { \"filesystem\": { \"rw\": [\"/scratch/$USER/atlas\"] } },\n"
	"  },\n"
	"}\n";

static int write_example(const char *path, struct err *err)
{
	auto_free char *directory = path_parent(path);
	auto_fd int fd = -1;

	if (file_make_dirs(directory, 0700) < 0)
		return err_errno(err, "cannot make %s", directory);
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0 && errno == EEXIST) {
		err_set(err, "%s exists already", path);
		return err_remedy(err,
				  "edit it, or write the example elsewhere with --config FILE");
	}
	if (fd < 0)
		return err_errno(err, "cannot make %s", path);
	if (fd_write_all(fd, example, strlen(example)) == 0 && close(take_fd(&fd)) == 0)
		return 0;
	err_errno(err, "cannot write %s", path);
	unlink(path);
	return -1;
}

int init_config_command(const struct cli *cli, struct err *err)
{
	auto_json struct json_object *report = json_object_new_object();
	auto_policy struct policy policy = { 0 };
	auto_buf struct buf out = { 0 };
	auto_free char *path = NULL;

	if (check_outside_jail(cli, err) < 0 || load_identity(&policy, cli->request.env, err) < 0)
		return -1;
	path = cli_absolute(cli->request.config ? cli->request.config : policy.user_config,
			    cli->request.env, err);
	if (!path || write_example(path, err) < 0)
		return -1;
	json_add_text(report, "written", path);
	buf_add_str(&out, "wrote ");
	text_escape(&out, path);
	buf_add_char(&out, '\n');
	return cli->json ? cli_print_json(report, err) : cli_print(&out, err);
}
