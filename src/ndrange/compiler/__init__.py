"""Python source -> typed IR -> analysis -> schedule -> C text or LLVM IR."""
