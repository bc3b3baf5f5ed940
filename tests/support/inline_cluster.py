"""The cluster backend with no Dask under it: the server runs each task itself, at once.

A task on Dask takes milliseconds, so only this way can thousands of ops be tried on tiny chunks.
"""

import pickle

from fartensor_backends.cluster import backend, graph
from fartensor_backends.cluster.chunks import Chunk, Failed
from fartensor_backends.cluster.worker import pickling, recipes
from fartensor_backends.cluster.worker.engine import Description, Engine
from fartensor_protos.errors import Error


class _Connection:
    def __init__(self, locate, on_change):
        on_change({"inline": Description("", "inline", False, 1, 1 << 32)})

    def client(self):
        pass

    close = client


class _Value:
    def __init__(self, value):
        for array in value if isinstance(value, tuple) else [value]:
            array.flags.writeable = False  # No task may change what Dask holds.
        self.value = value

    def check(self):
        pass


class _Tasks:
    def __init__(self, connection):
        self._engine = Engine(gpu=False)

    def submit(self, chunks):
        for bundle in graph.bundles(set(chunks)):
            recipe = pickle.loads(pickling.dumps(bundle.recipe()))
            try:
                remote = _Value(recipes.run_on(self._engine, recipe, self.gather(bundle.inputs)))
            except Error as error:
                remote = Failed(error)
            bundle.head.submitted(remote)

    def wait(self, chunks):
        pass

    def gather(self, chunks):
        for chunk in chunks:
            chunk.check()
        return [chunk.remote.value for chunk in chunks]

    def scatter(self, data, home):
        return Chunk.at(_Value(data), data.nbytes)


def install():
    backend.Connection, backend.Tasks = _Connection, _Tasks
