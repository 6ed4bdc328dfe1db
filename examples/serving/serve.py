"""Scores ads over HTTP, on loopback: python serve.py model [PORT]

curl localhost:8000 -d '{"rows": {"ad": ["ad-1", "ad-2"]},
                         "shared": {"time": "2026-03-04T08:00:00", "interests": "cars|sport"}}'
"""

import json
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np

import fleetfeed as ff

MOST_BYTES = 1 << 20

model, port = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 8000
features = ff.Features.load(model / "features")  # All threads share it.
weights = dict(np.load(model / "weights.npz"))


def scores_for(request: object) -> list[float]:
    if not isinstance(request, dict) or not request.keys() <= {"rows", "shared"}:
        raise ValueError('the request must be an object with "rows" and "shared"')
    inputs = features(request.get("rows", {}), shared=request.get("shared"))
    looked_up = (table[inputs[name]] for name, table in weights.items())
    logits = sum(each.sum(axis=1) if each.ndim > 1 else each for each in looked_up)
    return (1 / (1 + np.exp(-logits))).tolist()


class Handler(BaseHTTPRequestHandler):
    timeout = 10

    def do_GET(self) -> None:
        self.answer(HTTPStatus.OK, {name: repr(slot) for name, slot in features.inputs.items()})

    def do_POST(self) -> None:
        try:
            if not 0 <= (size := int(self.headers.get("Content-Length", 0))) <= MOST_BYTES:
                raise ValueError(f"the request must have at most {MOST_BYTES} bytes")
            scores = scores_for(json.loads(self.rfile.read(size)))
        except (ValueError, RecursionError, ff.FleetFeedError) as error:
            self.answer(HTTPStatus.BAD_REQUEST, {"error": str(error)})
        else:
            self.answer(HTTPStatus.OK, {"scores": scores})

    def answer(self, status: HTTPStatus, content: object) -> None:
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
    print(f"listening on port {server.server_port}", flush=True)
    server.serve_forever()
