"""What a trainer tells a user whose rows would cross a network unprotected."""

from fleetfeed.errors import ConfigError


def needs_a_token(cause: str) -> ConfigError:
    # It shows no ready token, since errors end up in logs, and each rank would show another.
    return ConfigError(
        f"{cause}. To keep the rows private, every trainer needs the same secret in "
        "FLEETFEED_TOKEN (or token=), or certificates in tls_cert, tls_key and tls_ca. On a "
        "network that you trust, insecure=True sends the rows in the clear. Run this line once, "
        "and start every trainer with the value that it sets:\n"
        "    export FLEETFEED_TOKEN=$(openssl rand -hex 32)"
    )
