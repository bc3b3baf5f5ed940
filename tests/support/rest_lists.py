"""`/v1/lists` behind the interface of `TensorList`, so that one test can drive both."""

from itertools import count

import numpy as np

from fartensor_protos.errors import error_class

_numbers = count()


class RestList:
    @classmethod
    def of(cls, server, session):
        return type(cls.__name__, (cls,), {"http": server.http, "store": session.store})

    def __init__(self, route="", **body):
        self.name = f"l{next(_numbers)}"
        if body:
            self._ask("POST" if route else "PUT", route, body)

    @classmethod
    def from_tensor(cls, t):
        return cls("/from_tensor", **cls._source(t))

    @classmethod
    def scatter(cls, t, indices):
        return cls("/scatter", **cls._source(t), indices=indices)

    @classmethod
    def split(cls, t, lengths):
        return cls("/split", **cls._source(t), lengths=lengths)

    def __len__(self):
        return self._ask("GET", "")["size"]

    def __getitem__(self, index):
        if index % 2:
            return _array(self._ask("GET", f"/items/{index}"))
        return self._tensor("get", index=index)

    def __setitem__(self, index, t):
        self._ask("PUT", f"/items/{index}", self._source(t))

    def append(self, t):
        self._ask("POST", "/append", self._source(t))

    def pop(self):
        return self._tensor("pop")

    def stack(self, **options):
        return self._tensor("stack", **options)

    def concat(self, **options):
        return self._tensor("concat", **options)

    def gather(self, indices, **options):
        return self._tensor("gather", indices=indices, **options)

    def copy(self):
        return self._other("/copy")

    def resize(self, size):
        return self._other("/resize", size=size)

    def close(self):
        self._ask("DELETE", "")

    @classmethod
    def _source(cls, t):
        if t.size and next(_numbers) % 2:
            return {"data": t.tolist(), "dtype": t.dtype.name}
        cls.store["source"] = t
        return {"tensor": "source"}

    def _other(self, route, **body):
        other = type(self)()
        self._ask("POST", route, {"name": other.name, **body})
        return other

    def _tensor(self, route, **body):
        return _array(self._ask("POST", f"/{route}?data=true", {"name": "result", **body}))

    def _ask(self, method, route, body=None):
        response = self.http.request(method, f"/v1/lists/{self.name}{route}", json=body)
        assert response.status_code in (200, 204, 422), response.text
        if response.is_error:
            raise error_class(response.json()["title"])(response.json()["detail"])
        return response.json() if response.content else None


def _array(answer):
    return np.array(answer["data"], answer["dtype"]).reshape(answer["shape"])
