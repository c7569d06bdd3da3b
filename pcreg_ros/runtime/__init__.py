"""Where the work runs: threads, the device and CUDA graphs."""
