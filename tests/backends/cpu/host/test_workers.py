import threading

import pytest

from fartensor_backends.cpu.host.workers import Workers


def test_workers_share_out_every_item_once_and_pass_on_errors():
    workers, seen = Workers(3, lambda: None), []
    together = threading.Barrier(3, timeout=30)

    def work(items):
        together.wait()
        seen.extend(items)
        if len(seen) > 1000 and threading.current_thread() is not threading.main_thread():
            raise KeyError

    workers.share(work, 1000, 3)
    assert sorted(seen) == list(range(1000))
    seen.append(None)
    with pytest.raises(KeyError):
        workers.share(work, 1000, 3)
    workers.close()
