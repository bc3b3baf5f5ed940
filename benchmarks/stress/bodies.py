"""Many of the largest text bodies at once, on a server with little memory."""

import select
import socket
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.measure import Row, mib, resident
from benchmarks.stress.probes import Probes
from fartensor_protos.limits import MAX_TEXT_BYTES, MIB
from tests.support.team import Team

SLACK = 512 * MIB
# The start of a body, what it repeats, and its end.
SHORT_CSV = b"", b"1,2,3,4,5,6,7,8\n", b""
SHORT_JSON = b"[", b"[1,2,3,4,5,6,7],", b"[1,2,3,4,5,6,7]]"
LONG_CSV = b"", b"0.1234567890123456,0.6543210987654321\n", b""
LONG_JSON = b"[", b"0.1234567890123456,", b"1]"


def _upload(server, user, form, nbytes):
    """The status of the answer. As curl does, it stops sending once it has one."""
    start, unit, end = form
    piece = unit * (MIB // len(unit))
    pieces = [start, *[piece] * ((nbytes - len(start + end)) // len(piece)), end]
    head = ["PUT /v1/tensors/x HTTP/1.1", "Host: x", f"Authorization: Bearer {server.tokens[user]}"]
    with socket.create_connection(("127.0.0.1", server.http.base_url.port), 600) as connection:
        head += [f"Content-Length: {sum(map(len, pieces))}", "", ""]
        for data in ["\r\n".join(head).encode(), *pieces]:
            if select.select([connection], [], [], 0)[0]:
                break
            connection.sendall(data)
        return int(connection.recv(12).split()[1])


def _trial(work, memory, users, forms, nbytes, answers):
    names = [f"user{at}" for at in range(users)]
    with tempfile.TemporaryDirectory() as folder:
        flags = "--memory", str(memory), "--data-dir", f"{folder}/data"
        with (
            Team(Path(folder), *flags, quiet=[], **dict.fromkeys(names, ())) as server,
            Probes(server) as probes,
            ThreadPoolExecutor(len(forms)) as pool,
        ):
            sent = [
                pool.submit(_upload, server, names[at % users], form, nbytes)
                for at, form in enumerate(forms)
            ]
            found = Counter(x.result() for x in sent)
            peak = resident(server.process.pid, "VmHWM")
            probes.note("the uploads")
            yield Row(
                f"Resident memory under `--memory {memory // MIB}MiB`, with {work}",
                f"{mib(peak)} at its peak",
                "",
                ", ".join(f"{count} got {status}" for status, count in sorted(found.items())),
                f"{mib(memory + SLACK)} at most",
                peak <= memory + SLACK and found.keys() <= answers,
            )
            if answers == {200}:
                yield probes.row(work)


def bodies():
    largest = [SHORT_CSV, SHORT_JSON] * 32, MAX_TEXT_BYTES, {413}
    yield from _trial("64 uploads of 256 MiB by one user", 32 * MIB, 1, *largest)
    yield from _trial("the same by 16 users", 128 * MIB, 16, *largest)
    yield from _trial("4 CSV files of 99 MiB", 128 * MIB, 1, [LONG_CSV] * 4, 99 * MIB, {200})
    yield from _trial("190 MiB of JSON", 256 * MIB, 1, [LONG_JSON], 190 * MIB, {200})
