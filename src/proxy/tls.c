#include "proxy/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "proxy/http.h"
#include "proxy/limits.h"

#define DAY_SECONDS 86400L
#define AUTHORITY_DAYS 3650 /* its key ends with the jail in any case */
#define LEAF_DAYS 30
#define SERIAL_BITS 127

static const unsigned char http_1_1[] = "\x08http/1.1";

static int openssl_fault(struct err *err, const char *what)
{
	const char *reason = ERR_reason_error_string(ERR_peek_error());

	return err_set(err, "%s: %s", what, reason ? reason : strerror(errno));
}

static EVP_PKEY *make_key(void)
{
	EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_id(EVP_PKEY_EC, NULL);
	EVP_PKEY *key = NULL;

	if (context && EVP_PKEY_keygen_init(context) > 0 &&
	    EVP_PKEY_CTX_set_ec_paramgen_curve_nid(context, NID_X9_62_prime256v1) > 0)
		EVP_PKEY_keygen(context, &key);
	EVP_PKEY_CTX_free(context);
	return key;
}

struct extension {
	int id;
	const char *value;
};

struct subject {
	const char *name;
	EVP_PKEY *key;
	long days;
	const struct extension *extensions;
};

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *extensions)
{
	X509V3_CTX context = { 0 };
	bool good = true;

	X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
	for (; good && extensions->value; extensions++) {
		X509_EXTENSION *made =
			X509V3_EXT_conf_nid(NULL, &context, extensions->id, extensions->value);

		good = made && X509_add_ext(certificate, made, -1);
		X509_EXTENSION_free(made);
	}
	return good;
}

/* With no @issuer, the certificate signs itself. */
static X509 *certify(const struct subject *subject, X509 *issuer, EVP_PKEY *issuer_key)
{
	X509 *made = X509_new(), *signer = issuer ? issuer : made;
	BIGNUM *serial = BN_new();
	bool good = made && serial && subject->key && X509_set_version(made, 2) &&
		    BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
		    BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(made)) &&
		    X509_gmtime_adj(X509_getm_notBefore(made), -DAY_SECONDS) &&
		    X509_gmtime_adj(X509_getm_notAfter(made), subject->days * DAY_SECONDS) &&
		    X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "CN", MBSTRING_ASC,
					       (const unsigned char *)subject->name, -1, -1, 0) &&
		    X509_set_issuer_name(made, X509_get_subject_name(signer)) &&
		    X509_set_pubkey(made, subject->key) &&
		    add_extensions(made, signer, subject->extensions) &&
		    X509_sign(made, issuer_key, EVP_sha256());

	BN_free(serial);
	if (good)
		return made;
	X509_free(made);
	return NULL;
}

static bool take_text(BIO *memory, struct buf *out)
{
	char *data = NULL;
	long len = BIO_get_mem_data(memory, &data);

	buf_add(out, data, (size_t)len);
	return BIO_reset(memory) > 0;
}

int tls_make_authority(struct buf *key, struct buf *certificate, struct err *err)
{
	static const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
		{ NID_key_usage, "critical,keyCertSign,cRLSign" },
		{ NID_subject_key_identifier, "hash" },
		{ NID_authority_key_identifier, "keyid:always" },
		{ 0 },
	};
	auto_free char *id = text_random_hex(6);
	auto_free char *name = xasprintf("sjail CA %s", id);
	const struct subject subject = { name, make_key(), AUTHORITY_DAYS, extensions };
	X509 *made = certify(&subject, NULL, subject.key);
	BIO *memory = BIO_new(BIO_s_mem());
	bool good = made && memory && PEM_write_bio_X509(memory, made) &&
		    take_text(memory, certificate) &&
		    PEM_write_bio_PrivateKey(memory, subject.key, NULL, NULL, 0, NULL, NULL) &&
		    take_text(memory, key);

	BIO_free(memory);
	X509_free(made);
	EVP_PKEY_free(subject.key);
	return good ? 0 : openssl_fault(err, "cannot make the jail's certificate authority");
}

static int choose_protocol(SSL *tls, const unsigned char **chosen, unsigned char *chosen_len,
			   const unsigned char *offered, unsigned int offered_len, void *unused)
{
	(void)tls, (void)unused;
	if (!memmem(offered, offered_len, http_1_1, sizeof(http_1_1) - 1))
		return SSL_TLSEXT_ERR_NOACK;
	*chosen = http_1_1 + 1;
	*chosen_len = http_1_1[0];
	return SSL_TLSEXT_ERR_OK;
}

static SSL_CTX *make_context(const SSL_METHOD *method)
{
	SSL_CTX *context = SSL_CTX_new(method);

	if (!context)
		return NULL;
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_num_tickets(context, 0);
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET);
#ifdef SSL_OP_IGNORE_UNEXPECTED_EOF
	/* HTTP's own framing shows a reply that was cut short. */
	SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
#endif
	return context;
}

int tls_open(struct tls *tls, const char *key, const char *certificate, const char *ca_file,
	     struct err *err)
{
	BIO *key_text = BIO_new_mem_buf(key, -1), *ca_text = BIO_new_mem_buf(certificate, -1);

	*tls = (struct tls){
		.ca_key = key_text ? PEM_read_bio_PrivateKey(key_text, NULL, NULL, NULL) : NULL,
		.ca = ca_text ? PEM_read_bio_X509(ca_text, NULL, NULL, NULL) : NULL,
		.leaf_key = make_key(),
		.to_client = make_context(TLS_server_method()),
		.to_server = make_context(TLS_client_method()),
	};
	BIO_free(key_text);
	BIO_free(ca_text);
	if (!tls->ca_key || !tls->ca || !tls->leaf_key || !tls->to_client || !tls->to_server ||
	    !SSL_CTX_set_default_verify_paths(tls->to_server) ||
	    SSL_CTX_set_alpn_protos(tls->to_server, http_1_1, sizeof(http_1_1) - 1) != 0)
		return openssl_fault(err, "cannot set up TLS");
	SSL_CTX_set_alpn_select_cb(tls->to_client, choose_protocol, NULL);
	SSL_CTX_set_verify(tls->to_server, SSL_VERIFY_PEER, NULL);
	if (ca_file && !SSL_CTX_load_verify_locations(tls->to_server, ca_file, NULL))
		return openssl_fault(err, "cannot load network.ca_file");
	return 0;
}

/* The grammar of a host leaves no room for a second entry in the list of names. */
static X509 *mint_leaf(const struct tls *tls, const struct host *host)
{
	auto_free char *names = xasprintf("%s:%s", host->is_address ? "IP" : "DNS", host->name);
	const struct extension extensions[] = {
		{ NID_basic_constraints, "critical,CA:FALSE" },
		{ NID_key_usage, "critical,digitalSignature" },
		{ NID_ext_key_usage, "serverAuth" },
		{ NID_subject_alt_name, names },
		{ NID_subject_key_identifier, "hash" },
		{ NID_authority_key_identifier, "keyid:always" },
		{ 0 },
	};
	const struct subject subject = { "sjail proxy", tls->leaf_key, LEAF_DAYS, extensions };

	return certify(&subject, tls->ca, tls->ca_key);
}

int tls_accept(const struct tls *tls, struct stream *client, const struct host *host,
	       struct err *err)
{
	SSL *session = SSL_new(tls->to_client);
	X509 *leaf = mint_leaf(tls, host);
	bool good = session && leaf && SSL_use_certificate(session, leaf) &&
		    SSL_use_PrivateKey(session, tls->leaf_key);

	X509_free(leaf);
	if (!good) {
		SSL_free(session);
		return openssl_fault(err, "cannot make a certificate");
	}
	SSL_set_accept_state(session);
	if (stream_start_tls(client, session, clock_ms() + HANDSHAKE_MS) < 0)
		return openssl_fault(err,
				     "TLS with the client failed, as if it lacks the jail's CA");
	return 0;
}

static bool expect_host(SSL *session, const struct host *host)
{
	if (host->is_address)
		return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host->name);
	SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	return SSL_set1_host(session, host->name) && SSL_set_tlsext_host_name(session, host->name);
}

int tls_connect(const struct tls *tls, struct stream *server, const struct host *host,
		struct err *err)
{
	SSL *session = SSL_new(tls->to_server);
	long verdict;

	if (!session || !expect_host(session, host)) {
		SSL_free(session);
		return openssl_fault(err, "cannot set up TLS");
	}
	SSL_set_connect_state(session);
	if (stream_start_tls(server, session, clock_ms() + HANDSHAKE_MS) == 0)
		return 0;
	verdict = SSL_get_verify_result(session);
	if (verdict == X509_V_OK)
		return openssl_fault(err, "TLS with the server failed");
	http_fault(err, 502, "the certificate of %s is not trusted: %s", host->name,
		   X509_verify_cert_error_string(verdict));
	return err_remedy(err, "if your site has its own CA, name it in network.ca_file");
}
