"""How the test programs talk: one line of JSON when they are warm, then one for each line of input."""

import hashlib
import io
import json
import os
import select
import sys


def reply(**members):
    os.write(sys.stdout.fileno(), f"{json.dumps(members)}\n".encode())  # unlike print, safe in a signal handler


def commands():
    return (line.decode().strip() for line in io.FileIO(sys.stdin.fileno(), closefd=False))


def digest(arrays):
    """Of NumPy arrays' bytes. Overflowed results could agree by accident, so they are refused."""
    hashed = hashlib.sha256()
    for array in arrays:
        assert (abs(array) < float("inf")).all(), "a result is not finite"
        hashed.update(array.tobytes())
    return hashed.hexdigest()[:16]


def serve(one_round):
    """Repeats, from `run` until `stop`, a round that should always return the same arrays."""
    reply(digests=sorted({digest(one_round()) for _ in range(3)}))
    seen = []
    for command in commands():
        if command == "run":
            reply()
            seen = [digest(one_round())]
            while not select.select([sys.stdin], [], [], 0)[0]:
                seen.append(digest(one_round()))
        else:
            reply(digests=sorted(set(seen)), rounds=len(seen))
