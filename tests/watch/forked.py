"""The command in a process that is forked from a warm one, which saves a second or two for each start."""

import multiprocessing
import os
import sys

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tests.watch.warm"])


class Forked:
    """Runs the command with its stderr in a file. It has the methods of `Popen` that the tests use."""

    def __init__(self, words, log, env):
        log.touch()
        self._process = _context.Process(target=_run, args=[[*map(str, words)], log, env], daemon=True)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout):
        self._process.join(timeout)
        assert self.poll() is not None, "it did not end"
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)


def _run(words, log, env):
    from online_markov.cli import main

    os.environ.update(env)
    os.dup2(os.open(log, os.O_WRONLY), sys.stderr.fileno())
    main(words)
