"""What a recording holds, what each operation is, and every private PyTorch API."""
