"""The recording as plain data, the table of operations, and PyTorch's private functions."""
