"""The daemon's way to a job's code: through the code reader if it is there, else directly."""

import os
import socket
from pathlib import Path
from typing import cast, get_args

from counterd.base.daemon.config import Config
from counterd.collectors.samples.code import CodeReader
from counterd.collectors.samples.maps import Mapping
from counterd.collectors.wait_channels import Kind
from counterd.collectors.waits import Wait
from counterd.service import code_unit
from counterd.service.layouts import patterns

_PATIENCE_S = 1.0


class JobCode(CodeReader):
    """Only mapped code is read, never a file. The job's owner names the functions afterwards."""

    opens_files = False

    def __init__(self, config: Config, unit_socket: str = code_unit.SOCKET) -> None:
        self._direct, self._unit_socket = code_unit.CodeAccess(patterns(config)), unit_socket
        self._unit: socket.socket | None = None
        self._problem: str | None = None

    def maps(self, pid: int) -> bytes:
        return self._ask(pid, 0, 0)

    def head(self, pid: int, mapping: Mapping) -> bytes:
        return self._ask(pid, mapping.start, code_unit.HEAD)

    def memory(self, pid: int, address: int, size: int) -> bytes:
        return self._ask(pid, address, size)

    def wait(self, pid: int, tid: int) -> Wait | None:
        kind, _, file_system = os.fsdecode(self._ask(pid, tid, code_unit.WAIT)).partition(" ")
        return Wait(cast(Kind, kind), None, file_system or None) if kind in get_args(Kind) else None

    def read(self, pid: int, mapping: Mapping, offset: int, size: int) -> bytes:
        address = offset - mapping.offset + mapping.start if mapping.is_file else offset
        is_inside = mapping.start <= address < address + size <= mapping.end
        return self._ask(pid, address, size) if is_inside else b""

    def release(self) -> str | None:
        """After a burst. Returns why code could not be read, if so."""
        self._direct.close()
        if self._unit:
            self._unit.close()
        problem, self._unit, self._problem = self._problem, None, None
        return problem

    def _ask(self, pid: int, address: int, size: int) -> bytes:
        if self._problem:
            return b""
        try:
            if self._unit is None:
                try:
                    return self._direct.answer(pid, address, size)
                except PermissionError:
                    if not Path(self._unit_socket).exists():
                        raise
                self._unit = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
                self._unit.settimeout(_PATIENCE_S)
                self._unit.connect(self._unit_socket)
            self._unit.send(code_unit.REQUEST.pack(pid, address, size))
            return self._unit.recv(1 + code_unit.LONGEST_ANSWER)[1:]
        except PermissionError:
            self._problem = "the service may not read code (`counterd setup --code-reader`)"
        except OSError as error:
            self._problem = f"its code could not be read ({error.strerror or error})"
        return b""
