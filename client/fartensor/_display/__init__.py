"""How tensors, and what holds them, look at a prompt and in a notebook.

Looking changes nothing. It raises no `Error`, reports no failure, leaves none behind for `sync`,
and records nothing on the tape.
"""
