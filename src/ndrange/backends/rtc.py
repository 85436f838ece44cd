"""Compiles with NVRTC or hiprtc. It needs only the standard library, so that it can also run as a script."""

import ctypes
import sys
from ctypes import byref, c_char_p, c_size_t, c_void_p


class Rejected(Exception):
    """Holds the compiler's log."""


def runtime_compile(
    library: ctypes.CDLL, prefix: str, product: str, source: str, options: list[str]
) -> bytes:
    """`product` names the result in the library's calls: "CUBIN" or "Code"."""

    def fetch(what: str) -> bytes:
        size = c_size_t()
        getattr(library, f"{prefix}Get{what}Size")(program, byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(library, f"{prefix}Get{what}")(program, buffer)
        return buffer.raw

    program, encoded = c_void_p(), (c_char_p * len(options))(*map(str.encode, options))
    getattr(library, f"{prefix}CreateProgram")(byref(program), source.encode(), b"kernel.cu", 0, None, None)
    try:
        if getattr(library, f"{prefix}CompileProgram")(program, len(options), encoded):
            raise Rejected(fetch("ProgramLog").decode(errors="replace").strip("\0\n")[:2000])
        return fetch(product)
    finally:
        getattr(library, f"{prefix}DestroyProgram")(byref(program))


if __name__ == "__main__":
    path, prefix, product, *options = sys.argv[1:]
    try:
        sys.stdout.buffer.write(
            runtime_compile(ctypes.CDLL(path), prefix, product, sys.stdin.read(), options)
        )
    except Rejected as log:
        sys.exit(str(log))
