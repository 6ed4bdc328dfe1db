"""gRPC's standard health service. It asks for no token, which probes cannot send."""

from collections.abc import AsyncIterator

import grpc

from fleetfeed.proto.health_pb2 import Answer, Question
from fleetfeed.server.wire.condition import Condition
from fleetfeed.server.wire.identity import Context

SERVICE = "grpc.health.v1.Health"


class HealthService:
    def __init__(self) -> None:
        self._statuses = {"": Answer.SERVING, "fleet": Answer.NOT_SERVING}
        self._has_broken = False
        self._changed = Condition()

    def note_joined(self) -> None:
        if not self._has_broken:
            self._statuses["fleet"] = Answer.SERVING
            self._changed.notify()

    def note_broken(self) -> None:
        self._statuses["fleet"], self._has_broken = Answer.NOT_SERVING, True
        self._changed.notify()

    def handler(self) -> grpc.GenericRpcHandler:
        codec = Question.FromString, Answer.SerializeToString
        methods = {
            "Check": grpc.unary_unary_rpc_method_handler(self._check, *codec),
            "Watch": grpc.unary_stream_rpc_method_handler(self._watch, *codec),
        }
        return grpc.method_handlers_generic_handler(SERVICE, methods)

    async def _check(self, question: Question, context: Context) -> Answer:
        if question.service not in self._statuses:
            await context.abort(grpc.StatusCode.NOT_FOUND, 'the services are "" and "fleet"')
        return Answer(status=self._statuses[question.service])

    async def _watch(self, question: Question, context: Context) -> AsyncIterator[Answer]:
        def status() -> "Answer.Status":
            return self._statuses.get(question.service, Answer.SERVICE_UNKNOWN)

        while True:
            yield Answer(status=(told := status()))
            await self._changed.until(lambda: status() != told)
