"""Statistics of an HDF5 file that is larger than the server's memory. Only they cross the link.

python examples/mounted_frames.py --make /srv/data/run.h5     # On the server's host: 256 MiB.
fartensor serve --mount data=/srv/data --memory 64MiB
python examples/mounted_frames.py data/run.h5                 # Anywhere, with FARTENSOR_URL.
"""

import argparse

import numpy as np

import fartensor as ft

FRAMES, SIDE, BATCH = 4096, 128, 128


def make(path):
    """Noise, with one hot pixel and one bright frame."""
    import h5py

    rng = np.random.default_rng(0)
    with h5py.File(path, "w") as file:
        frames = file.create_dataset("frames", (FRAMES, SIDE, SIDE), "f4", chunks=(8, SIDE, SIDE))
        for start in range(0, FRAMES, BATCH):
            batch = rng.random((BATCH, SIDE, SIDE), np.float32)
            batch[:, 17, 90] += 0.5
            frames[start : start + BATCH] = batch
        frames[2718] += 0.1


def analyse(session, path):
    """The mean image, and each frame's brightness."""
    frames = session.open(path, key="frames")
    total, brightness = ft.zeros(frames.shape[1:]), ft.zeros(len(frames))
    for start in range(0, len(frames), BATCH):
        batch = frames[start : start + BATCH]
        total += batch.sum(axis=0)
        brightness[start : start + BATCH] = batch.mean(axis=(1, 2))
    return ft.fetch(total / len(frames), brightness)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path")
    parser.add_argument("--make", action="store_true", help="write the file, on this machine")
    arguments = parser.parse_args()
    if arguments.make:
        make(arguments.path)
        return
    with ft.connect() as session:
        image, brightness = analyse(session, arguments.path)
        stats = session.stats()
    print("hottest pixel:", divmod(int(image.argmax()), image.shape[1]))
    print("brightest frame:", brightness.argmax())
    print(f"{(stats.bytes_sent + stats.bytes_received) / 1024:.0f} KiB crossed the link")


if __name__ == "__main__":
    main()
