"""The file formats, read and written in bounded pieces.

Only `.npz` and `parts` seek. No error here names its file: the caller knows what to call it.
"""
