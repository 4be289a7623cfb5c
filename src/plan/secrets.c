#include "plan/secrets.h"

#include <ctype.h>

#include "base/mem.h"
#include "base/text.h"
#include "plan/host_path.h"
#include "policy/credential.h"
#include "policy/keys.h"
#include "policy/profile.h"

/* clang-format off */
const char *const secret_stores[] = {
	/* Keys, passwords and tickets */
	".ssh", ".gnupg", ".pki", ".password-store", ".local/share/keyrings",
	".local/share/kwalletd", ".local/share/python_keyring", ".netrc", ".authinfo", ".Xauthority",
	".ICEauthority", ".vnc", ".globus", ".globus.cfg", ".irods", ".vault-token", ".config/sops",
	".config/op", ".env", ".secrets", ".google_authenticator", ".slurm",
	/* Clouds, containers and databases */
	".aws", ".azure", ".config/gcloud", ".boto", ".s3cfg", ".mc", ".config/rclone", ".oci",
	".config/openstack", ".kube", ".docker", ".config/containers", ".apptainer", ".singularity",
	".config/enroot", ".terraform.d", ".pgpass", ".my.cnf", ".mylogin.cnf",
	/* Forges and package registries */
	".git-credentials", ".gitconfig", ".config/git/config", ".config/git/credentials",
	".config/gh", ".config/hub", ".config/glab-cli", ".subversion/auth", ".npmrc", ".yarnrc.yml",
	".pypirc", ".config/pip", ".pip", ".config/pypoetry/auth.toml", ".cargo/credentials",
	".cargo/credentials.toml", ".gem/credentials", ".m2/settings.xml", ".gradle/gradle.properties",
	".config/binstar", ".mamba/auth",
	/* Research services and agents */
	".cache/huggingface/token", ".cache/huggingface/stored_tokens", ".huggingface", ".kaggle",
	".config/wandb", ".cdsapirc", ".Renviron", ".jupyter", ".local/share/jupyter/runtime",
	".claude", ".claude.json", ".claude.json.backup", ".codex", ".gemini",
	".config/github-copilot", ".copilot", ".local/share/opencode", ".pi", ".aider", ".aider.conf.yml",
	".vscode-server", ".cursor-server",
	/* Browsers, mail and histories */
	".mozilla", ".thunderbird", ".config/google-chrome", ".config/chromium", ".msmtprc",
	".bash_history", ".zsh_history", ".python_history", ".psql_history", ".mysql_history",
	".local/share/fish/fish_history", ".viminfo",
	NULL,
};

/* Within a name, in any case. */
static const char *const secret_parts[] = {
	"SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "APIKEY", "API_KEY",
	"ACCESS_KEY", "ACCESSKEY", "PRIVATE_KEY", "PRIVATEKEY", "AUTHTOKEN", "ACCESSTOKEN",
	"CONNECTION_STRING", "WEBHOOK", "AUTHORIZATION",
};

/* As a whole word of a name: TOKENIZERS_PARALLELISM and GIT_AUTHOR_NAME are no secrets. */
static const char *const secret_words[] = {
	"TOKEN", "KEY", "PASS", "AUTH", "JWT", "PAT", "COOKIE", "BEARER", "CREDS", "DSN",
};

static const char *const harmless_names[] = {
	"OMPI_MCA_*", "PMIX_MCA_*", "UCX_*", "NCCL_*", "GIT_CONFIG_KEY_*", NULL,
};

/* A token starts a word with @prefix, and has at least @length more characters. */
static const struct {
	const char *prefix;
	size_t length;
} token_shapes[] = {
	{ "sk-", 20 }, { "sk_live_", 16 }, { "rk_live_", 16 }, { "ghp_", 20 }, { "gho_", 20 },
	{ "ghu_", 20 }, { "ghs_", 20 }, { "ghr_", 20 }, { "github_pat_", 20 }, { "glpat-", 16 },
	{ "hf_", 30 }, { "xoxb-", 16 }, { "xoxp-", 16 }, { "xoxa-", 16 }, { "xapp-", 16 },
	{ "AKIA", 16 }, { "ASIA", 16 }, { "AIza", 30 }, { "ya29.", 20 }, { "npm_", 30 },
	{ "pypi-", 40 }, { "dckr_pat_", 20 }, { "hvs.", 20 }, { "gsk_", 30 }, { "xai-", 30 },
	{ "nvapi-", 30 }, { "AGE-SECRET-KEY-", 20 }, { "eyJ", 14 }, { "Bearer ", 16 },
};
/* clang-format on */

static bool has_word(const char *name, const char *word)
{
	size_t length = strlen(word);

	for (const char *at = name; (at = strcasestr(at, word)); at++)
		if ((at == name || !isalpha((unsigned char)at[-1])) &&
		    !isalpha((unsigned char)at[length]))
			return true;
	return false;
}

bool secret_name(const char *name)
{
	bool found = ends_with(name, "_PWD") || ends_with(name, "TOKEN");

	for (size_t i = 0; i < ARRAY_LEN(secret_parts); i++)
		if (strcasestr(name, secret_parts[i]))
			return true;
	for (size_t i = 0; !found && i < ARRAY_LEN(secret_words); i++)
		found = has_word(name, secret_words[i]);
	return found && !text_matches(name, harmless_names);
}

static bool is_token_char(char byte)
{
	return isalnum((unsigned char)byte) || byte == '_' || byte == '-';
}

/* A component of a path is no token, however it is named. */
static bool has_token(const char *value, const char *prefix, size_t length)
{
	for (const char *at = value; (at = strstr(at, prefix)); at++) {
		const char *body = at + strlen(prefix);
		size_t count = 0;

		if (at != value && (is_token_char(at[-1]) || at[-1] == '/' || at[-1] == '+'))
			continue;
		while (count < length && is_token_char(body[count]))
			count++;
		if (count == length)
			return true;
	}
	return false;
}

static bool has_url_password(const char *value)
{
	for (const char *at = value; (at = strstr(at, "://"));) {
		size_t length = strcspn(at += 3, "/ \t\n");
		const char *sign = memrchr(at, '@', length);

		/* A user's name is short; a long one is a token. */
		if (sign && (memchr(at, ':', (size_t)(sign - at)) || sign - at >= 20))
			return true;
	}
	return false;
}

bool secret_value(const char *value)
{
	static const char *const fields[] = { "PRIVATE KEY", "password=", "token=", "AccountKey=",
					      "Authorization:" };

	for (size_t i = 0; i < ARRAY_LEN(token_shapes); i++)
		if (has_token(value, token_shapes[i].prefix, token_shapes[i].length))
			return true;
	for (size_t i = 0; i < ARRAY_LEN(fields); i++)
		if (strcasestr(value, fields[i]))
			return true;
	return has_url_password(value);
}

void secret_hide_aws(struct policy *policy, char *const *env)
{
	static const char *const files[][2] = {
		{ "AWS_CONFIG_FILE", "~/.aws/config" },
		{ "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials" },
	};
	auto_strv struct strv names = { 0 }, outside = { 0 };

	credential_variables(policy, &names);
	if (!strv_has(&names, "AWS_SECRET_ACCESS_KEY"))
		return;
	profile_variables(policy, env, &outside, NULL);
	for (size_t i = 0; i < ARRAY_LEN(files); i++) {
		const char *named = env_get(outside.v, files[i][0]);
		auto_free char *path =
			credential_path(policy, named && named[0] ? named : files[i][1]);
		auto_resolved struct resolved found = { 0 };

		if (path[0] == '/' && resolve_path(path, &found) == 0 && S_ISREG(found.st.st_mode))
			policy_hide(policy, found.real, LAYER_PROFILE, "holds a credential");
	}
}
