/* What the proxy grants a client. docs/dev/proxy.md states these. */
#pragma once

#define CONNECTIONS_MAX 1024
#define HEAD_BYTES_MAX 65536 /* the first line and the headers of a request or a reply */
#define HEADERS_MAX 256
#define HELLO_BYTES_MAX 65536 /* a TLS ClientHello, with its record headers */

#define HANDSHAKE_MS 30000	/* to finish a request's head or a SOCKS or TLS handshake */
#define KEEP_ALIVE_MS 120000	/* between two HTTP requests */
#define CONNECT_MS 30000	/* to reach a host */
#define HALF_CLOSED_MS 600000	/* of silence, once one side has closed */
#define BUFFERED_BODY_MS 300000 /* to receive a body that must be held whole */
#define CREDENTIAL_COMMAND_MS 60000
#define REFRESH_REPLY_MS 60000

#define SECRET_BYTES_MAX 16384
#define CREDENTIAL_FILE_BYTES_MAX (1U << 20)
#define OAUTH_BODY_BYTES_MAX (1U << 18)
#define SIGNED_BODY_BYTES_MAX (64U << 20) /* SigV4 hashes a body before it sends any */
#define SMALL_BODY_BYTES_MAX (1U << 18)
#define SIGNED_BODIES_MAX 8 /* that are not small, held at once; further ones wait */
