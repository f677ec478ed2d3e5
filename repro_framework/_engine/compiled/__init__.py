"""The compiled engine: loops for the CPU and the GPU, written around the recorded formulas of a problem's parts."""
