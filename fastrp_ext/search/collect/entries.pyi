# Nothing here is called from Python: entries.pxd declares the compiled functions.
