"""Certificates for trainers, and the addresses on which one listens."""

import ipaddress
import os
from pathlib import Path

from cluster import outcome_of


def tls_files(folder, issuer, trusted=None, name="fleet", **certificate):
    folder.mkdir()
    leaf = issuer.issue_cert(name, **certificate)
    leaf.cert_chain_pems[0].write_to_path(folder / "cert")
    leaf.private_key_pem.write_to_path(folder / "key")
    (folder / "ca").write_bytes(b"".join(ca.cert_pem.bytes() for ca in trusted or [issuer]))
    return {"tls_name": "fleet", **{f"tls_{n}": str(folder / n) for n in ("cert", "key", "ca")}}


def listening_hosts():
    sockets = {
        outcome_of(lambda fd=fd: os.readlink(fd)).get("value")
        for fd in Path("/proc/self/fd").iterdir()
    }
    hosts = []
    for table in Path("/proc/self/net").glob("tcp*"):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            if row[3] == "0A" and f"socket:[{row[9]}]" in sockets:
                words = bytes.fromhex(row[1].partition(":")[0])
                host = ipaddress.ip_address(
                    b"".join(words[i : i + 4][::-1] for i in range(0, len(words), 4))
                )
                hosts.append(str(getattr(host, "ipv4_mapped", None) or host))
    return hosts
