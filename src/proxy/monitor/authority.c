#include "proxy/monitor/authority.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/mem.h"
#include "base/text.h"
#include "proxy/openssl_fault.h"

#define DAY_SECONDS 86400L
#define AUTHORITY_DAYS 3650 /* its key ends with the jail in any case */
#define LEAF_DAYS 30
#define SERIAL_BITS 127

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
	X509_NAME *name = X509_NAME_new();
	bool good = made && serial && name && subject->key && X509_set_version(made, 2) &&
		    BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
		    BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(made)) &&
		    X509_gmtime_adj(X509_getm_notBefore(made), -DAY_SECONDS) &&
		    X509_gmtime_adj(X509_getm_notAfter(made), subject->days * DAY_SECONDS) &&
		    X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
					       (const unsigned char *)subject->name, -1, -1, 0) &&
		    X509_set_subject_name(made, name) &&
		    X509_set_issuer_name(made, X509_get_subject_name(signer)) &&
		    X509_set_pubkey(made, subject->key) &&
		    add_extensions(made, signer, subject->extensions) &&
		    X509_sign(made, issuer_key, EVP_sha256());

	BN_free(serial);
	X509_NAME_free(name);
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

int authority_make(struct buf *key, struct buf *certificate, struct err *err)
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

int authority_open(struct authority *authority, const char *key, const char *certificate,
		   struct err *err)
{
	BIO *key_text = BIO_new_mem_buf(key, -1), *ca_text = BIO_new_mem_buf(certificate, -1);

	*authority = (struct authority){
		.key = key_text ? PEM_read_bio_PrivateKey(key_text, NULL, NULL, NULL) : NULL,
		.certificate = ca_text ? PEM_read_bio_X509(ca_text, NULL, NULL, NULL) : NULL,
		.leaf_key = make_key(),
	};
	BIO_free(key_text);
	BIO_free(ca_text);
	if (!authority->key || !authority->certificate || !authority->leaf_key)
		return openssl_fault(err, "cannot open the jail's certificate authority");
	return 0;
}

int authority_leaf_key(const struct authority *authority, struct buf *pem, struct err *err)
{
	BIO *memory = BIO_new(BIO_s_mem());
	bool good =
		memory &&
		PEM_write_bio_PrivateKey(memory, authority->leaf_key, NULL, NULL, 0, NULL, NULL) &&
		take_text(memory, pem);

	BIO_free(memory);
	return good ? 0 : openssl_fault(err, "cannot write a key");
}

/* The grammar of a host leaves no room for a second entry in the list of names. */
static X509 *mint_leaf(const struct authority *authority, const struct host *host)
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
	const struct subject subject = { "sjail proxy", authority->leaf_key, LEAF_DAYS,
					 extensions };

	return certify(&subject, authority->certificate, authority->key);
}

int authority_certify(const struct authority *authority, const struct host *host, struct buf *der,
		      struct err *err)
{
	X509 *leaf = mint_leaf(authority, host);
	unsigned char *data = NULL;
	int len = leaf ? i2d_X509(leaf, &data) : -1;

	X509_free(leaf);
	if (len <= 0)
		return openssl_fault(err, "cannot make a certificate");
	buf_add(der, data, (size_t)len);
	OPENSSL_free(data);
	return 0;
}
