"""From a checked op to its kernel: plans, the window of waiting steps, fusion and launches."""
