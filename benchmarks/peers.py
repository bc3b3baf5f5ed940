"""The baselines' servers. Each runs in a process of its own, on loopback."""

import asyncio
import logging
import multiprocessing
import queue
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import grpc
import numpy as np

from fartensor_backends.cpu.host import heap

CHUNK = 1 << 20
TRANSFER_BYTES = 256 << 20


@contextmanager
def spawned(serve, *arguments):
    """Run `serve(announce, *arguments)` in a process, and give the port that it announces."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(theirs, *arguments), daemon=True)
    process.start()
    theirs.close()
    try:
        yield ours.recv()
    finally:
        process.kill()
        process.join()


def send_chunks(array):
    return (array[at : at + CHUNK].tobytes() for at in range(0, array.size, CHUNK))


def receive_chunks(chunks):
    array = np.empty(TRANSFER_BYTES, np.uint8)
    for index, chunk in enumerate(chunks):
        array[index * CHUNK : (index + 1) * CHUNK] = np.frombuffer(chunk, np.uint8)
    return array


def serve_raw_grpc(announce):
    """grpcio at its quickest: streams of bare bytes, with no protobuf."""
    heap.tune()  # As fartensor's server does.
    stored = np.ones(TRANSFER_BYTES, np.uint8)

    def ping(requests, context):
        yield from requests

    def upload(requests, context):
        array = receive_chunks(requests)
        yield b"%d" % array.size

    def download(requests, context):
        yield from send_chunks(stored)

    methods = {
        f.__name__: grpc.stream_stream_rpc_method_handler(f) for f in (ping, upload, download)
    }
    handler = grpc.method_handlers_generic_handler("raw", methods)
    server = grpc.server(ThreadPoolExecutor(4), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    announce.send(port)
    server.wait_for_termination()


def raw_channel(port):
    return grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)])


def serve_rpyc(announce):
    """RPyC with NumPy arrays, and without Nagle's algorithm, which costs it 20 ms an op."""
    import rpyc

    class Arrays(rpyc.Service):
        def exposed_ones(self, size):
            return np.ones(size)

        def exposed_bytes_of(self, array):
            return array.tobytes()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        announce.send(listener.getsockname()[1])
        connection, _ = listener.accept()
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    stream = rpyc.SocketStream(connection)
    rpyc.connect_stream(stream, Arrays(), {"allow_all_attrs": True}).serve_all()


def serve_dask(announce):
    """A scheduler and a worker with a thread for each core."""
    from distributed import Scheduler, Worker

    async def serve():
        quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
        async with Scheduler(port=0, **quiet) as scheduler, Worker(scheduler.address, **quiet):
            announce.send(scheduler.port)
            await scheduler.finished()

    logging.disable(logging.WARNING)
    asyncio.run(serve())


def serve_relay(announce, port, round_trip):
    """Forward connections to `port`, half a round trip late in each direction."""

    def take(source, line):
        with suppress(OSError):
            while data := source.recv(CHUNK):
                line.put((time.monotonic() + round_trip / 2, data))

    def give(line, destination):
        with suppress(OSError):
            for due, data in iter(line.get, None):
                time.sleep(max(due - time.monotonic(), 0))
                destination.sendall(data)

    listener = socket.create_server(("127.0.0.1", 0))
    announce.send(listener.getsockname()[1])
    while True:
        near, _ = listener.accept()
        far = socket.create_connection(("127.0.0.1", port))
        for source, destination in ((near, far), (far, near)):
            destination.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            line = queue.SimpleQueue()
            threading.Thread(target=take, args=(source, line), daemon=True).start()
            threading.Thread(target=give, args=(line, destination), daemon=True).start()
