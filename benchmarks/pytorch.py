"""PyTorch's models on the device, beside the same in this process. It needs the extra test-torch.

python -m benchmarks.pytorch [--gpu | --rehearse]

The models have the shapes of ResNet-18 and MiniLM, and random weights, so nothing is downloaded.
"""

import argparse
import copy
import sys
from functools import partial

import torch
import transformers

import fartensor as ft
import fartensor.torch
from benchmarks import peers
from benchmarks.gpu import bench_server
from benchmarks.measure import Row, medians, ms, report
from fartensor._core.session import pinned
from tests.support.servers import Server

ROUND_TRIP = 0.02
BATCHES = 4
"""In a turn. Their results are read together, as a loop that embeds a data set would."""


def models(is_tiny):
    """For each: its title, the model and a batch."""
    scale = 8 if is_tiny else 1
    widths = [width // scale for width in (64, 128, 256, 512)]
    resnet = transformers.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=widths)
    images = torch.randn(16 // scale, 3, 224 // scale, 224 // scale)
    yield "ResNet-18, batch 16", transformers.ResNetModel(resnet), images
    minilm = transformers.BertConfig(
        hidden_size=384 // scale, intermediate_size=1536 // scale, num_hidden_layers=6
    )
    words = torch.randint(minilm.vocab_size, (32 // scale, 128 // scale))
    yield "MiniLM, 32 x 128", transformers.BertModel(minilm), words


@torch.inference_mode()
def embed(model, batch, device, count):
    """The batches start on the host, and their embeddings end there."""
    return torch.cat([model(batch.to(device)).pooler_output for _ in range(count)]).cpu()


def embedder(model, batch, device, count=BATCHES):
    return partial(embed, copy.deepcopy(model).eval().to(device), batch, device, count)


def within(session, function):
    def run():
        with pinned(session):
            return function()

    return run


def beside_pytorch(title, ours, theirs, least, rounds):
    torch.testing.assert_close(ours(), theirs(), rtol=1e-3, atol=1e-3)
    mine, other = (seconds / BATCHES for seconds in medians(ours, theirs, rounds=rounds))
    speed = other / mine
    return Row(
        title, ms(mine), f"PyTorch {ms(other)}", f"{speed:.2f}x", f"{least}x", speed >= least
    )


def on_the_cpu():
    with Server() as server, peers.spawned(peers.serve_relay, server.port, ROUND_TRIP) as port:
        for title, model, batch in models(False):
            with server.connect() as near:
                ours = within(near, embedder(model, batch, "fartensor"))
                yield beside_pytorch(title, ours, embedder(model, batch, "cpu"), 0.7, 5)
                alone = within(near, embedder(model, batch, "fartensor", 1))
                with ft.connect(f"grpc://127.0.0.1:{port}", server.token) as far:
                    for count, close in ((BATCHES, ours), (1, alone)):
                        distant = within(far, embedder(model, batch, "fartensor", count))
                        slow, quick = (x / count for x in medians(distant, close, rounds=5))
                        yield Row(
                            f"The same over a 20 ms link, read after {count}",
                            ms(slow),
                            f"on loopback {ms(quick)}",
                            f"{quick / slow:.2f}x",
                            "0.9x",
                            quick >= 0.9 * slow,
                        )


def on_a_gpu(is_rehearsal):
    torch.backends.cudnn.allow_tf32 = False  # So that both compute in float32.
    device, rounds = ("cpu", 1) if is_rehearsal else ("cuda", 9)
    with bench_server(is_rehearsal) as bench, bench.server.connect():
        for title, model, batch in models(is_rehearsal):
            ours, theirs = (embedder(model, batch, place) for place in ("fartensor", device))
            yield beside_pytorch(title, ours, theirs, 0.8, rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true", help="beside PyTorch on the card")
    parser.add_argument("--rehearse", action="store_true", help="the same, small, on the stand-in")
    options = parser.parse_args()
    if options.gpu and not torch.cuda.is_available():
        sys.exit("This needs a build of PyTorch for CUDA, and a GPU.")
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads\n")
    report(on_a_gpu(options.rehearse) if options.gpu or options.rehearse else on_the_cpu())


if __name__ == "__main__":
    main()
