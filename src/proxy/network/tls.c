#include "proxy/network/tls.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "proxy/limits.h"
#include "proxy/network/http.h"
#include "proxy/openssl_fault.h"

static const unsigned char http_1_1[] = "\x08http/1.1";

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

static bool trust(SSL_CTX *context, const char *pem)
{
	BIO *text = BIO_new_mem_buf(pem, -1);
	STACK_OF(X509_INFO) *list = text ? PEM_X509_INFO_read_bio(text, NULL, NULL, NULL) : NULL;
	bool good = list != NULL;

	for (int i = 0; good && i < sk_X509_INFO_num(list); i++) {
		X509 *authority = sk_X509_INFO_value(list, i)->x509;

		good = !authority ||
		       X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority);
	}
	sk_X509_INFO_pop_free(list, X509_INFO_free);
	BIO_free(text);
	return good;
}

int tls_open(struct tls *tls, char *const *authorities, const char *leaf_key, struct err *err)
{
	BIO *key_text = BIO_new_mem_buf(leaf_key, -1);

	*tls = (struct tls){
		.leaf_key = key_text ? PEM_read_bio_PrivateKey(key_text, NULL, NULL, NULL) : NULL,
		.to_client = make_context(TLS_server_method()),
		.to_server = make_context(TLS_client_method()),
	};
	BIO_free(key_text);
	if (!tls->leaf_key || !tls->to_client || !tls->to_server ||
	    SSL_CTX_set_alpn_protos(tls->to_server, http_1_1, sizeof(http_1_1) - 1) != 0)
		return openssl_fault(err, "cannot set up TLS");
	SSL_CTX_set_alpn_select_cb(tls->to_client, choose_protocol, NULL);
	SSL_CTX_set_verify(tls->to_server, SSL_VERIFY_PEER, NULL);
	/* One that is damaged vouches for no server, and must not take the others with it. */
	for (; *authorities; authorities++)
		if (!trust(tls->to_server, *authorities))
			ERR_clear_error();
	return 0;
}

int tls_accept(const struct tls *tls, struct stream *client, const struct buf *certificate,
	       struct err *err)
{
	SSL *session = SSL_new(tls->to_client);
	bool good = session &&
		    SSL_use_certificate_ASN1(session, (const unsigned char *)certificate->data,
					     (int)certificate->len) &&
		    SSL_use_PrivateKey(session, tls->leaf_key);

	if (!good) {
		SSL_free(session);
		return openssl_fault(err, "cannot use the certificate");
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
	return X509_VERIFY_PARAM_set1_host(SSL_get0_param(session), host->name, 0) &&
	       SSL_set_tlsext_host_name(session, host->name);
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
