"""The compiled kernels of fastrp. Private: nothing here is a stable interface."""
