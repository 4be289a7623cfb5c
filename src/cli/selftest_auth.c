#include "cli/selftest_auth.h"

#include <unistd.h>

#include "base/mem.h"
#include "base/spawn.h"
#include "base/text.h"
#include "plan/slurm_conf.h"
#include "plan/slurm_places.h"
#include "policy/clients.h"
#include "policy/helper_env.h"

#define CONFIG_BYTES_MAX (1 << 20)
#define SLURM_TIMEOUT_MS 15000

/* A test that knew only what the plan knows would miss whatever the plan misses. */
static bool ask_slurm(const struct policy *policy, char *const *outside_env, struct strv *sockets)
{
	auto_free char *scontrol = clients_path(policy, "scontrol");
	struct spawn spawn = { .path = scontrol,
			       .argv = (char *[]){ scontrol, "show", "config", NULL } };
	auto_strv struct strv lines = { 0 };
	auto_strv struct strv env = { 0 };
	auto_buf struct buf out = { 0 };
	bool authenticated = false;
	struct err ignored;

	helper_env_make(&env, policy, outside_env);
	spawn.env = env.v;
	if (spawn_capture(&spawn, &out, CONFIG_BYTES_MAX, SLURM_TIMEOUT_MS, &ignored) != 0)
		return false;
	strv_split(&lines, buf_str(&out), "\n");
	strv_each(line, &lines) {
		const char *value = strstr(*line, "= ");

		if (value && starts_with(*line, "AuthInfo "))
			slurm_auth_socket(value + 2, sockets);
		else if (value && starts_with(*line, "AuthType "))
			authenticated =
				streq(value, "= auth/munge") || streq(value, "= auth/slurm");
	}
	return authenticated;
}

int selftest_auth_sockets(const struct policy *policy, char *const *env, struct strv *sockets,
			  struct err *err)
{
	auto_slurm_places struct slurm_places places = { 0 };
	bool authenticated;

	if (slurm_places_find(&places, policy, env, NULL, err) < 0)
		return -1;
	authenticated = policy->slurm.enabled && ask_slurm(policy, env, &places.sockets);
	strv_extend(&places.sockets, places.serving.v);
	strv_each(socket, &places.sockets)
		if (access(*socket, F_OK) == 0 && !strv_has(sockets, *socket))
			strv_push(sockets, *socket);
	return authenticated;
}
