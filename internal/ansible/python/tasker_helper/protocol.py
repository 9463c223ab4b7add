"""The helper's end of its socket. Each message is a line: a word, a space and JSON."""

import base64
import json
import os
import socket
from typing import IO, Any, Optional

_streams: list[IO[bytes]] = []


def connect(peer: socket.socket) -> None:
    _streams[:] = [peer.makefile("rb"), peer.makefile("wb")]


def disconnect() -> None:
    """A fork must not write to its parent's socket."""
    _streams.clear()


def receive() -> Optional[tuple[str, bytes]]:
    word, _, text = _streams[0].readline().partition(b" ")
    return (word.decode(), text) if text else None


def send(word: str, value: object) -> None:
    _streams[1].write(f"{word} {json.dumps(value)}\n".encode())
    _streams[1].flush()


def ask(question: str, value: object = None) -> Any:
    """Calls the request's Answer function. If that fails, tasker ends this process."""
    send("?" + question, value)
    message = receive()
    if message is None:
        os._exit(1)
    return json.loads(message[1])


def warn(text: str) -> None:
    if _streams:
        send("warning", text)


def depends_on(*paths: str) -> None:
    """Says that the answer holds only while these files, and the listings of these folders, stay as they are.

    They need not exist.
    """
    send("depends", [os.path.abspath(path) for path in paths])


def attach(data: bytes) -> None:
    """Adds bytes to the answer, which the cache can then give back without decoding them."""
    send("attached", base64.b64encode(data).decode())


def explain(error: BaseException) -> str:
    """Ansible's errors are written for users, and any other needs its type to make sense."""
    from ansible.errors import AnsibleError

    return str(error).strip() if isinstance(error, AnsibleError) else f"{type(error).__name__}: {error}"
