"""What a client needs to join a server: its address, a token, and trust in its certificate."""
