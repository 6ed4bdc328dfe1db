"""Each kind of key either works or is refused at once."""

import subprocess

import pytest
from cluster import outcome_of

import fleetfeed as ff

KEYS = {
    "rsa:2048": True,
    "ec -pkeyopt ec_paramgen_curve:P-256": True,
    "ec -pkeyopt ec_paramgen_curve:P-384": True,
    "ec -pkeyopt ec_paramgen_curve:P-521": False,
    "ed25519": False,
    "rsa-pss": False,
}


def self_signed(folder, key):
    subject = "-subj /CN=fleet -addext subjectAltName=DNS:fleet"
    command = f"openssl req -x509 -newkey {key} -nodes {subject} -keyout key -out cert"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    files = {"tls_cert": "cert", "tls_key": "key", "tls_ca": "cert"}
    return {"tls_name": "fleet", **{name: str(folder / file) for name, file in files.items()}}


def count_trainers(**settings):
    with ff.init(**settings) as fleet:
        return fleet.util.all_reduce(1)


def try_each(keys):
    outcomes = (outcome_of(lambda each=each: count_trainers(**each)) for each in keys)
    return [each.get("value") or [each["error"], each["message"]] for each in outcomes]


@pytest.mark.parametrize("mutual", [True, False])
def test_a_key_that_grpc_does_not_take_is_refused_before_the_ranks_meet(cluster, tmp_path, mutual):
    keys = []
    for number, key in enumerate(KEYS):
        (folder := tmp_path / str(number)).mkdir()
        keys.append({**self_signed(folder, key), "tls_mutual": mutual, "directory": str(folder)})
    refusal = [
        "ConfigError",
        "gRPC cannot use tls_cert, tls_key and tls_ca, though they fit each other. Make them with "
        "RSA, P-256 or P-384 keys: it does not take Ed25519, Ed448, P-521 or RSA-PSS",
    ]
    expected = [2 if works else refusal for works in KEYS.values()]
    assert cluster.run(try_each, 2, settings={"listen": "127.0.0.1"}, keys=keys) == [expected] * 2
