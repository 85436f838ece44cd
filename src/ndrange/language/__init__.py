"""What a kernel may call, each with its plain Python meaning."""
