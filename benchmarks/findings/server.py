"""A catalogue on loopback that answers as late as one across a campus would."""

import os
import threading
import time
from contextlib import contextmanager
from socketserver import StreamRequestHandler, ThreadingTCPServer
from unittest import mock

DELAY_S = 0.002


class Catalogue(StreamRequestHandler):
    """One value for each key of a list with commas, asked for by HTTP or on a bare line."""

    def handle(self):
        for line in self.rfile:
            time.sleep(DELAY_S)
            values = b"1.5\n" * (line.count(b",") + 1)
            if line.startswith(b"GET"):
                while self.rfile.readline().strip():
                    pass
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + values)
                return
            self.wfile.write(values)


@contextmanager
def serving():
    """Serves at the port in the variable PORT."""
    with ThreadingTCPServer(("127.0.0.1", 0), Catalogue) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with mock.patch.dict(os.environ, PORT=str(server.server_address[1])):
            yield
        server.shutdown()
