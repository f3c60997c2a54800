#include "http/standalone.h"

#include <nss.h>
#include <unistd.h>

#include <cstdlib>

namespace hutch::http {

void stand_alone() {
  // Any other source of names would be a module of the host's C library, which may be another one.
  ::__nss_configure_lookup("hosts", "files dns");
  ::__nss_configure_lookup("services", "files");
  // OpenSSL looks only where the distribution that built it keeps the authorities.
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (::access(file, R_OK) == 0) ::setenv("SSL_CERT_FILE", file, 0);
  }
}

}  // namespace hutch::http
