"""The server: sessions, the executor and its two doors. Run it with `fartensor serve`."""
