"""The file formats, read and written in bounded pieces.

Only reading `.npz` seeks. No error here names its file: the caller knows what to call it.
"""
