"""Programs that test_crashes.py runs in a process of their own, because they fork, mount or set limits."""

import errno
import os
import resource
import signal
import sys
import time
from pathlib import Path

import numpy as np

from online_markov import Fleet

SENSORS = list(range(24))


def advance(fleet):
    """One more round of readings, which depend on nothing but its number."""
    number = fleet.notes["round"] = fleet.notes.get("round", 0) + 1
    fleet.update_many(SENSORS * 5, np.random.default_rng(number).normal(size=5 * len(SENSORS)))
    for key in SENSORS:
        fleet.set_note(key, number)


def check(path, reference, rounds):
    """The store must hold one of these rounds, exactly as `reference` reaches it."""
    fleet = Fleet(store=path)
    number = fleet.notes["round"]
    assert number in rounds, (number, rounds)
    while reference.notes.get("round", 0) < number:
        advance(reference)
    for key in SENSORS:
        assert fleet.get_note(key) == number
        assert fleet[key].to_bytes() == reference[key].to_bytes()
    fleet.close(checkpoint=False)
    return number


def kills(path):
    """Kill a writer 50 times at a random moment of a checkpoint. Print how often it was writing."""
    reference, rng, done, hot = Fleet(), np.random.default_rng(0), 0, 0
    advance(reference)
    for _ in range(50):
        hear, tell = os.pipe()
        if (child := os.fork()) == 0:
            fleet = Fleet(store=path, max_in_memory=16)
            fleet._store._db.execute("PRAGMA cache_size = 2")  # as with a large fleet, pages leave early
            advance(fleet)
            start = time.perf_counter()
            fleet.checkpoint()
            took = time.perf_counter() - start
            advance(fleet)
            os.write(tell, str(took).encode())
            fleet.checkpoint()
            advance(fleet)
            signal.pause()
        os.close(tell)
        time.sleep(float(os.read(hear, 100)) * rng.uniform(0, 1.2))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        os.close(hear)
        hot += Path(f"{path}-journal").exists()  # SQLite deletes it on a commit
        done = check(path, reference, (done + 1, done + 2))
    print(hot)


def full(path, how):
    """Run out of room in a checkpoint, at several depths. Nothing on disk or in memory may be lost."""
    reference, ballast = Fleet(), Path(f"{path}.ballast")

    def leave_room(size):
        if how == "limit":
            resource.setrlimit(
                resource.RLIMIT_FSIZE, (size or resource.RLIM_INFINITY, resource.RLIM_INFINITY)
            )
            return
        ballast.unlink(missing_ok=True)
        if size:
            disk = os.statvfs(ballast.parent)
            ballast.write_bytes(bytes(disk.f_bavail * disk.f_frsize - size))

    def fail_to_checkpoint(fleet, room):
        advance(fleet)
        leave_room(room)
        try:
            fleet.checkpoint()
        except OSError as error:
            assert error.filename == path and error.errno == (errno.EIO if how == "limit" else errno.ENOSPC)
        else:
            raise AssertionError("there was room")

    with Fleet(store=path) as fleet:
        advance(fleet)
    for done, share in enumerate([0.001, 0.1, 0.3, 0.5], 1):
        room = int(share * os.path.getsize(path))
        fleet = Fleet(store=path, max_in_memory=16)
        fail_to_checkpoint(fleet, room)
        fleet.close(checkpoint=False)
        if how == "limit":  # unlike a full disk, the limit also forbids restoring the old pages
            leave_room(None)
        check(path, reference, [done])
        leave_room(None)

        fleet = Fleet(store=path, max_in_memory=16)
        fail_to_checkpoint(fleet, room)
        leave_room(None)
        fleet.close()
        check(path, reference, [done + 1])
    print("whole")


if __name__ == "__main__":
    {"kills": kills, "full": full}[sys.argv[1]](*sys.argv[2:])
