"""Arrays in files that can seek, of which only the part that is wanted is read.

`contents` tells the format, and gives a `Source` for each array. `boxes` says which elements an
index needs. HDF5, Zarr and Parquet are read by their own libraries, which load on first use.
"""
