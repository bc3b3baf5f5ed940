"""Executors that outlive connections: leases, resuming, and fairness between users."""
