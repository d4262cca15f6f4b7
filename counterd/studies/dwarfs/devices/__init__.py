"""Where kernels run. Only the dwarfs' own subprocesses import these."""
