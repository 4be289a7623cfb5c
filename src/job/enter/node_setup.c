/*
 * Runs outside, on the node. It trusts the node's site file, and those variables that Slurm or the
 * site's prolog set: any that came with the job are in the ticket's baseline, and are passed over.
 */
#include "job/enter/node_setup.h"

#include "base/layout.h"
#include "base/mem.h"
#include "base/text.h"
#include "policy/document.h"
#include "policy/helper_env.h"

static const char *const proxy_variables[] = {
	"http_proxy", "https_proxy", "all_proxy", "no_proxy",
	"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"
};

static const char *set_on_node(const struct step *step, const char *name)
{
	const char *before = env_get(step->ticket.baseline.v, name);
	const char *value = env_get(step->slurm_env, name);

	return value && before && streq(before, value) ? NULL : value;
}

const char *node_apinfo(const struct step *step)
{
	const char *path = set_on_node(step, "PALS_APINFO");

	return path && text_matches(path, (const char *[]){ "/*/mpi_cray_shasta/*/*", NULL }) ?
		       path :
		       NULL;
}

/* srun hands on the SLURM_JOB_NODELIST that it was given, which is then the jail's word. */
static void list_nodes(const struct step *step, struct buf *nodes)
{
	const char *first = env_get(step->slurm_env, "SLURM_JOB_NODELIST");

	if (step->ticket.nodes)
		buf_add_str(nodes, step->ticket.nodes);
	if (step->ticket.nodes || step->forced || !first ||
	    env_get(step->ticket.baseline.v, "SLURM_JOB_NODELIST"))
		return;
	buf_add_str(nodes, first);
	for (char *const *entry = step->slurm_env; *entry; entry++) {
		auto_free char *name = env_name(*entry);

		if (starts_with(name, "SLURM_JOB_NODELIST_HET_GROUP_") &&
		    !env_get(step->ticket.baseline.v, name))
			buf_addf(nodes, ",%s", *entry + strlen(name) + 1);
	}
}

void node_name_peers(const struct step *step, struct strv *env)
{
	auto_buf struct buf nodes = { 0 };

	list_nodes(step, &nodes);
	env_set(env, HELPER_NODES_VARIABLE, buf_str(&nodes));
}

int node_adopt_upstream(struct step *step, struct strv *env, struct err *err)
{
	const struct rule *source = policy_source(&step->policy, "network.upstream");
	auto_json struct json_object *document = NULL;
	struct json_object *network;
	const char *url;

	/* Without a ticket there is no baseline to tell the user's variables from the site's. */
	for (size_t i = 0; !step->forced && i < ARRAY_LEN(proxy_variables); i++)
		if (set_on_node(step, proxy_variables[i]))
			env_set(env, proxy_variables[i], set_on_node(step, proxy_variables[i]));
	if (source && source->layer > LAYER_SITE)
		return 0;
	/* policy_narrow() has checked this file. */
	if (document_read_site(SITE_POLICY_PATH, &document, err) < 0)
		return -1;
	network = document ? json_get(document, "network", json_type_object) : NULL;
	url = network ? json_get_str(network, "upstream") : NULL;
	if (url)
		str_replace(&step->policy.net.upstream, xstrdup(url));
	return 0;
}

void node_withhold_upstream(const struct step *step, struct strv *env)
{
	if (step->forced || step->policy.net.mode == NET_HOST)
		return;
	for (size_t i = 0; i < ARRAY_LEN(proxy_variables); i++) {
		const char *name = proxy_variables[i], *own = env_get(step->task->env.v, name);

		if (own && set_on_node(step, name))
			env_set(env, name, own);
		else if (set_on_node(step, name))
			env_unset(env, name);
	}
}
