#include "proxy/monitor/trust.h"

#include <fcntl.h>
#include <glob.h>
#include <openssl/x509.h>

#include "base/file.h"
#include "base/mem.h"
#include "proxy/monitor/source.h"

#define BUNDLE_BYTES_MAX (16U << 20)

/* Copies only certificates, since such files sometimes hold a key as well. */
static int add_file(struct strv *authorities, const char *path)
{
	static const char *const kinds[][2] = {
		{ "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----" },
		{ "-----BEGIN TRUSTED CERTIFICATE-----", "-----END TRUSTED CERTIFICATE-----" },
	};
	auto_free char *real = realpath(path, NULL);
	auto_buf struct buf text = { 0 };

	if (!real || file_read(AT_FDCWD, real, &text, BUNDLE_BYTES_MAX) < 0)
		return -1;
	for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
		const char *begin, *end = buf_str(&text);

		while ((begin = strstr(end, kinds[i][0])) && (end = strstr(begin, kinds[i][1]))) {
			auto_free char *pem =
				xasprintf("%.*s%s\n", (int)(end - begin), begin, kinds[i][1]);

			if (!strv_has(authorities, pem))
				strv_push(authorities, pem);
		}
	}
	return 0;
}

static void add_system(struct strv *authorities)
{
#ifdef CA_BUNDLE
	add_file(authorities, CA_BUNDLE);
#else
	/* In its directory, OpenSSL looks only at files that are named after a hash. */
	auto_free char *hashed = xasprintf("%s/????????.[0-9]*", X509_get_default_cert_dir());
	glob_t found = { 0 };

	add_file(authorities, X509_get_default_cert_file());
	if (glob(hashed, 0, NULL, &found) == 0)
		for (size_t i = 0; i < found.gl_pathc; i++)
			add_file(authorities, found.gl_pathv[i]);
	globfree(&found);
#endif
}

int trust_read(const struct policy *policy, struct strv *authorities, struct err *err)
{
	auto_free char *site = NULL;

	add_system(authorities);
	if (!policy->net.ca_file)
		return 0;
	site = source_path(policy, policy->net.ca_file, err);
	if (!site)
		return -1;
	return add_file(authorities, site) < 0 ? err_errno(err, "cannot load network.ca_file") : 0;
}
