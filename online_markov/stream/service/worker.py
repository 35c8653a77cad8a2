"""A thread whose failure stops the service."""

import threading


class Worker:
    """Calls `_step` over and over in a thread of its own, from `start` until `stop`."""

    def __init__(self) -> None:
        self._stopping = threading.Event()
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._run, name=type(self).__name__, daemon=True)

    def start(self) -> None:
        """Start the thread."""
        self._thread.start()

    def check(self) -> None:
        """Raise the error that ended the thread, if there was one."""
        if self._error:
            raise self._error

    def stop(self, timeout: float | None = None) -> None:
        """End the thread, and wait up to `timeout` seconds for its last step."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(timeout)

    def _run(self) -> None:
        try:
            while not self._stopping.is_set():
                self._step()
        except BaseException as error:
            self._error = error

    def _step(self) -> None:
        raise NotImplementedError
