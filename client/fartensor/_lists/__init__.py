"""`TensorList`. The server knows nothing of lists: their elements are ordinary tensors."""
