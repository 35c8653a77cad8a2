"""How every command ends: messages on stderr, signals and exit codes."""

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any

import click

from online_markov.io.base import InputError

ALARMED = 3  # click itself gives 1 for a ClickException and 2 for a mistake in the options
_SIGNALLED = 128  # plus the signal's number, as a shell reports it
_SIGPIPE = 13  # which `signal` lacks on Windows


def say(text: str) -> None:
    """Write a line to stderr."""
    click.echo(text, err=True)


class Commands(click.Group):
    """Turns bad input, bad state and the system's errors into a line on stderr, for every command."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(_SIGNALLED + signal.SIGINT)
        except BrokenPipeError:
            _abandon_stdout()
            sys.exit(_SIGNALLED + _SIGPIPE)
        except OSError as error:
            _abandon_stdout()
            where = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{where}{error.strerror or error}") from None
        except ValueError as error:
            from online_markov.state import StateError

            if not isinstance(error, InputError | StateError):
                raise
            raise click.ClickException(str(error)) from None


@contextlib.contextmanager
def graceful_stop() -> Iterator[Callable[[], int]]:
    """Put off Ctrl-C and SIGTERM, so that a last checkpoint can be taken. A second signal acts at once.

    Gives a function that returns 0 until a signal has come, and then the exit code that a shell would give.
    """
    code = 0

    def note(number: int, _: object) -> None:
        nonlocal code
        code = _SIGNALLED + number
        restore()

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    heeded = [
        number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) != signal.SIG_IGN
    ]
    handlers = {number: signal.signal(number, note) for number in heeded}
    try:
        yield lambda: code
    finally:
        restore()


@contextlib.contextmanager
def hangups_held() -> Iterator[None]:
    """Keep any SIGHUP pending, until `release_hangups` or the end of the block."""
    if hasattr(signal, "SIGHUP"):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    try:
        yield
    finally:
        release_hangups()


def release_hangups() -> None:
    """Let SIGHUP reach its handler again."""
    if hasattr(signal, "SIGHUP"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])


def _abandon_stdout() -> None:
    """If stdout cannot be flushed, Python would try again as it exits, and print the failure."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
