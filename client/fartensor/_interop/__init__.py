"""What NumPy, the Array API standard and other libraries ask of a tensor."""
