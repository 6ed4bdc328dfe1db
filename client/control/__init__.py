"""Connections to the peers, and collective calls over them."""
