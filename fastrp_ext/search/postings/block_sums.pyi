# Nothing here is called from Python: block_sums.pxd declares the compiled class.
