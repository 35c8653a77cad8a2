"""Prometheus and Alertmanager on loopback ports."""

import json
import subprocess
import urllib.request

from tests.watch.rig import free_port, until


def get(port, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}{path}", timeout=60) as answer:
        return answer.read()


class Server:
    """One of the two programs, with its configuration."""

    def __init__(self, program, folder, settings, *options):
        self.port = free_port()
        (folder / "server.yml").write_text(json.dumps(settings))
        words = [program, "--config.file=server.yml", f"--web.listen-address=127.0.0.1:{self.port}", *options]
        with open(folder / "server.log", "w") as log:
            self.process = subprocess.Popen(words, cwd=folder, stderr=log)

    def ready(self):
        def answers():
            assert self.process.poll() is None
            try:
                return get(self.port, "/-/ready")
            except OSError:
                return False

        until(answers, "the server")
        return self

    def ask(self, path):
        return json.loads(get(self.port, path))

    def close(self):
        self.process.kill()
        self.process.wait()
