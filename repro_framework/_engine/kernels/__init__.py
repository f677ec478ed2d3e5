"""Turns Python arithmetic into machine code: LLVM's for the CPU, and CUDA C for a GPU. It knows no optimization."""
