# Nothing here is called from Python: sums.pxd declares the compiled functions.
