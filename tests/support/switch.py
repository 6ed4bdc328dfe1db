"""Puts this process and its trainers on a network of their own, where they have to encrypt.

This process becomes the switch, with no way out. Each host is a network namespace that ends with
it. It needs root.
"""

import ctypes
import os
import subprocess

LOOPBACK = "127.0.0.1"
_HOSTS = 8
_CLONE_NEWNET = 0x40000000
_namespaces = []


def start():
    """Call it before gRPC starts, since other threads stay in the network that they are in."""
    _call("unshare", _CLONE_NEWNET)
    own = _open_namespace()
    _ip("link set lo up", "link add switch up type bridge", "address add 192.0.2.254/24 dev switch")
    for host in range(_HOSTS):
        _call("unshare", _CLONE_NEWNET)
        _namespaces.append(_open_namespace())
        _ip(
            "link set lo up",
            f"link add eth0 up type veth peer name port{host} netns {own}",
            f"address add {address_of(host)}/24 dev eth0",
        )
        enter(own)
        _ip(f"link set port{host} up master switch")


def is_on():
    return bool(_namespaces)


def own_address():
    return "192.0.2.254" if is_on() else LOOPBACK


def address_of(host):
    return f"192.0.2.{host % _HOSTS + 1}" if is_on() else LOOPBACK


def namespace_of(host):
    """For `enter`."""
    return _namespaces[host % _HOSTS] if is_on() else ""


def enter(namespace):
    with open(namespace) as file:
        _call("setns", file.fileno(), _CLONE_NEWNET)


def _open_namespace():
    return f"/proc/{os.getpid()}/fd/{os.open('/proc/thread-self/ns/net', os.O_RDONLY)}"


def _call(name, *arguments):
    """The module `os` has these only from Python 3.12 on."""
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name} failed: a network of one's own needs root")


def _ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)
