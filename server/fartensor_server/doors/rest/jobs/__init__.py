"""Work for callers that have no SDK: the part of a client that numbers handles and runs rules."""
