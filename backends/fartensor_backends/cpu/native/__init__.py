"""Small ops with no Python around them, for the server's compiled loop."""
