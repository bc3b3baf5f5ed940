"""The routes, by subject. They translate; the executor and the store do the work."""
