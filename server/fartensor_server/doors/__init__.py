"""The two ways in, gRPC and HTTP. Neither imports the other."""
