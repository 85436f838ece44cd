"""The CPU: LLVM through llvmlite, and a native thread pool."""
