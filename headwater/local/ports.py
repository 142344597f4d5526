"""Loopback ports, held from the moment they are chosen until their server starts."""

import errno
import socket

from headwater.local.errors import InUse, SetupError

LOOPBACK = "127.0.0.1"


class Port:
    """0 takes any free port. Connections to a held port are refused."""

    def __init__(self, number: int = 0) -> None:
        self._socket = socket.socket()
        try:
            self._bind(number)
        except OSError as error:
            self._socket.close()
            if error.errno == errno.EADDRINUSE:
                raise InUse(f"Port {number} is taken. Stop what is using it, or choose another port.") from None
            raise SetupError(f"Cannot listen on port {number}: {error.strerror}. Choose another port.") from None
        self.number: int = self._socket.getsockname()[1]

    def _bind(self, number: int) -> None:
        try:
            self._socket.bind((LOOPBACK, number))
        except OSError:
            # The last run's connections may be in TIME_WAIT. Tried second, since others can then bind the port too.
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._socket.bind((LOOPBACK, number))

    @classmethod
    def preferring(cls, number: int) -> "Port":
        try:
            return cls(number)
        except InUse:
            return cls()

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.number}"

    def release(self) -> int:
        self._socket.close()
        return self.number
