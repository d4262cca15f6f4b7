"""The 13 Berkeley dwarfs, written once for OpenCL and CUDA."""
