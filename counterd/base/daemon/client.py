"""Asking the daemon: one line of JSON each way. The hooks start through here, so it stays light."""

import json
import os
import socket

from counterd.base.errors import CounterdError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

DEFAULT_SOCKET = "/run/counterd/socket"
MOST_FILES = 64


class NoDaemonError(CounterdError):
    """Nothing answers on the socket."""


def ask(
    path: str, request: "dict[str, Any]", timeout_s: float = 15.0, files: list[int] | None = None
) -> "dict[str, Any]":
    """The daemon's answer. Descriptors that come with it are added to `files`."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(timeout_s)
            with ShortPath(path) as address:
                connection.connect(address)
            connection.sendall(json.dumps(request).encode() + b"\n")
            first, fds, _, _ = socket.recv_fds(
                connection, 1 << 16, 0 if files is None else MOST_FILES
            )
            if files is not None:
                files += fds
            with connection.makefile("rb") as rest:
                answer: dict[str, Any] = json.loads(first + rest.read())
    except (FileNotFoundError, ConnectionRefusedError) as error:
        raise NoDaemonError(
            f"no daemon listens at {path}; start it (`systemctl start counterd`),"
            " or name its --state-dir or --config"
        ) from error
    except (OSError, ValueError) as error:
        raise NoDaemonError(
            f"the daemon at {path} did not answer ({error}); try again, or see"
            " `journalctl -u counterd`"
        ) from error
    if "error" in answer:
        raise CounterdError(answer["error"])
    return answer


class ShortPath:
    """A name for a socket that fits the 107 bytes of a Unix address, however deep it lies."""

    def __init__(self, path: str) -> None:
        folder, _, self._name = path.rpartition("/")
        self._fd = os.open(folder or "/", os.O_PATH)

    def __enter__(self) -> str:
        return f"/proc/self/fd/{self._fd}/{self._name}"

    def __exit__(self, *_: object) -> None:
        os.close(self._fd)
