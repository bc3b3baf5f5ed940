"""One array in every format that is read in parts."""

import json

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr
from safetensors.numpy import save_file

CUBE = np.arange(7 * 5 * 3, dtype=np.float32).reshape(7, 5, 3)

# Each path's key, and the array that is there.
ARRAYS = {
    "x.npy": (None, CUBE),
    "fortran.npy": (None, CUBE),
    "x.npz": ("x", CUBE),
    "x.safetensors": ("x", CUBE),
    "model.safetensors.index.json": ("x", CUBE),
    "x.h5": ("group/x", CUBE),
    "x.zarr": (None, CUBE),
    "group.zarr": ("inner/x", CUBE),
    "x.parquet": ("x", CUBE.ravel()),
    "x.csv": (None, CUBE[:, :, 0].astype(float)),
}
KEYS = [..., 3, -1, slice(2, 6), slice(None, None, -3), slice(4, 2), (None, slice(1, None, 2), ...)]
DEEPER_KEYS = [(slice(1, 6, 2), -2), (..., slice(None, None, -2)), (0, None, 1)]


def keys_for(array):
    return KEYS + DEEPER_KEYS * (array.ndim > 1)


def write_all(folder):
    np.save(folder / "x.npy", CUBE)
    np.save(folder / "fortran.npy", np.asfortranarray(CUBE.astype(">f4")))
    np.savez_compressed(folder / "x.npz", w=np.ones(2), x=CUBE)
    save_file({"w": np.ones(2), "x": CUBE}, folder / "x.safetensors")
    index = {"weight_map": {"x": "x.safetensors"}}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    with h5py.File(folder / "x.h5", "w") as file:
        file.create_dataset(
            "group/x", data=CUBE.astype(">f4"), chunks=(2, 2, 3), compression="gzip"
        )
        file["soft"], file["text"], file["one"] = h5py.SoftLink("/group"), "words", 2.5
    zarr.create_array(folder / "x.zarr", data=CUBE, chunks=(2, 5, 3), shards=(4, 5, 3))
    group = zarr.open_group(folder / "group.zarr", mode="w", zarr_format=2)
    group.create_group("inner").create_array("x", data=CUBE, chunks=(3, 2, 3))
    columns = {"x": CUBE.ravel(), "name": ["a"] * CUBE.size, "n": np.arange(CUBE.size)}
    pq.write_table(pa.table(columns), folder / "x.parquet", row_group_size=4)
    np.savetxt(folder / "x.csv", CUBE[:, :, 0], "%g", ",", header="a,b,c,d,e", comments="")
