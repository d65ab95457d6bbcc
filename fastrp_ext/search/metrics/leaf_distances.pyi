# Nothing here is called from Python: plain_leaves.pxd declares the compiled classes.
