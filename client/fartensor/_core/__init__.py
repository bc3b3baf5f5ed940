"""Sessions, the data of a tensor, the recorder and transfers.

The layers above use only its names that have no underscore. `hooks` is its only way up.
"""
