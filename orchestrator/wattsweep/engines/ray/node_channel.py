"""Carries calls from any thread to the nodes' servers, through the relay."""

import pickle
import threading
from concurrent.futures import Future
from itertools import count
from queue import SimpleQueue
from typing import Any

from wattsweep.cluster.node import node_resource
from wattsweep.engines.ray.child import RayChild
from wattsweep_core.errors import AgentLostError, WattsweepError

_POLL_S = 0.2


class NodeChannel:
    """It takes over the relay's connection. A call that cannot be made ends in AgentLostError."""

    def __init__(self, relay: RayChild) -> None:
        self._relay = relay
        self._numbers = count()
        self._answers: dict[int, Future[Any]] = {}
        self._unsent: SimpleQueue[tuple[Any, ...] | None] = SimpleQueue()
        self._is_closed = self._is_broken = False
        self._receiver = threading.Thread(target=self._receive, name="answers", daemon=True)
        self._receiver.start()
        threading.Thread(target=self._send, name="calls", daemon=True).start()

    def call(self, node: str, method: str, *arguments: Any) -> "Future[Any]":
        """It takes no lock, since signals are forwarded by it from their handlers."""
        number = next(self._numbers)
        answer = self._answers[number] = Future()
        self._unsent.put((number, node_resource(node), pickle.dumps((method, *arguments))))
        return answer

    def close(self) -> None:
        self._is_closed = True
        self._unsent.put(None)
        self._receiver.join()

    def _send(self) -> None:
        while call := self._unsent.get():
            self._relay.send(("call_node", *call))
            if self._is_broken:
                self._fail_all()

    def _receive(self) -> None:
        try:
            while not self._is_closed:
                if message := self._relay.receive(_POLL_S):
                    number, pickled = message
                    result = (
                        AgentLostError("was lost") if pickled is None else pickle.loads(pickled)
                    )
                    self._settle(number, result)
        except WattsweepError:
            pass  # the head is lost, or the relay was killed
        finally:
            self._is_broken = True
            self._fail_all()

    def _fail_all(self) -> None:
        for number in list(self._answers):
            self._settle(number, AgentLostError("is out of reach, since Ray has stopped"))

    def _settle(self, number: int, result: object) -> None:
        if (answer := self._answers.pop(number, None)) is None:
            return
        if isinstance(result, WattsweepError):
            answer.set_exception(result)
        else:
            answer.set_result(result)
