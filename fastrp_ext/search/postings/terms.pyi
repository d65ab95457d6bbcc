# Nothing here is called from Python: terms.pxd declares the compiled class.
