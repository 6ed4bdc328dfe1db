// A name service such as LDAP or mDNS is: it knows "head", which /etc/hosts and DNS do not.

#include <netdb.h>
#include <nss.h>
#include <string.h>

enum nss_status _nss_site_gethostbyname2_r(const char* name, int family, struct hostent* host,
                                           char* buffer, size_t size, int* error, int* host_error) {
  struct hostent* found = NULL;
  *host_error = HOST_NOT_FOUND;
  if (family == AF_INET && strcmp(name, "head") == 0)
    gethostbyname2_r("192.0.2.1", family, host, buffer, size, &found, host_error);
  return found ? NSS_STATUS_SUCCESS : NSS_STATUS_NOTFOUND;
}
