"""What a trainer serves: rows from its peers and, on rank 0, the collective calls."""

import os

# gRPC reads these once, so they are set here, before any module of ours imports it. Its fork
# handlers can abort or hang a child that never uses it, and its logs repeat what our errors say.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
# Its own resolver reads only /etc/hosts and DNS, and many clusters name their hosts in LDAP or NIS.
os.environ.setdefault("GRPC_DNS_RESOLVER", "native")
