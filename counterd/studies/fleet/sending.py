"""Sending a site's messages, and remembering when each user last got one."""

import fcntl
import json
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from counterd.base.atomic import write_whole
from counterd.base.daemon.config import Config
from counterd.base.decoding import decode
from counterd.base.errors import CounterdError
from counterd.base.paths import data_folder
from counterd.studies.fleet.messages import Message

_PATIENCE_S = 60
# No option, file, command or second recipient; nor a name that sacct has cut, or a bare uid.
_USER = re.compile(r"(?!\d+$)\w[\w.-]*(@\w[\w.-]*)?", re.ASCII)


class SentLog:
    def __init__(self) -> None:
        self.path = data_folder() / "notified.json"

    def read(self) -> dict[str, dict[str, float]]:
        try:
            return decode(dict[str, dict[str, float]], json.loads(self.path.read_bytes()))
        except FileNotFoundError:
            return {}
        except ValueError as error:
            raise CounterdError(
                f"{self.path} is damaged; remove it, and every rule's pause ends"
            ) from error

    def add(self, message: Message, now: float) -> None:
        last = self.read()
        last.setdefault(message.user, {}).update(dict.fromkeys(message.rules, now))
        write_whole(self.path, json.dumps(last))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """So that two calls at once do not both write to a user."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with Path(f"{self.path}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def send(message: Message, config: Config) -> str | None:
    """Returns why it was not sent."""
    if not _USER.fullmatch(message.user):
        return f"{message.user!r} is no user name that can be written to"
    has_domain = config.mail_domain and "@" not in message.user
    address = f"{message.user}@{config.mail_domain}" if has_domain else message.user
    command = [str(config.mail_program), "-s", config.mail_subject, address]
    text = message.text.encode(errors="replace")
    try:
        subprocess.run(command, input=text, capture_output=True, timeout=_PATIENCE_S, check=True)
    except OSError as error:
        raise CounterdError(
            f"cannot run {command[0]}: {error.strerror}; set `mail.program`"
        ) from error
    except subprocess.CalledProcessError as error:
        said = error.stderr.decode(errors="replace").strip() or f"status {error.returncode}"
        return f"the mail to {address} failed: {said}"
    except subprocess.TimeoutExpired:
        return f"the mail to {address} took over {_PATIENCE_S} s"
    return None
