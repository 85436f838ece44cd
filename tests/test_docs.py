"""Runs the Python blocks of each page, in order, as one script.

Words after a fence's language: `needs=cuda,torch` skips a block where a device or a library is missing,
`fragment` only parses it, and `raises=IndexError` expects an error. A `text output` block holds what the
block before it prints.
"""

import ast
import importlib.util
import re
import textwrap
from pathlib import Path

import pytest

import ndrange as nd
from tests.processes import finish, start_script

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```(\w*)([^\n]*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
RUNNER = """
import contextlib, io, linecache
namespace = {{"__name__": "__main__"}}
for name, code, raises, wanted in {blocks!r}:
    linecache.cache[name] = len(code), None, code.splitlines(True), name
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            exec(compile(code, name, "exec"), namespace)
            nd.synchronize()
        except Exception as error:
            if raises not in [cls.__name__ for cls in type(error).__mro__]:
                raise
        else:
            assert not raises, f"{{name}} raised no {{raises}}"
    assert wanted in (None, printed.getvalue()), f"{{name}} printed:\\n{{printed.getvalue()}}"
"""


def is_present(need):
    if need in ("cuda", "hip", "opencl"):
        return any(device.name.startswith(need) for device in nd.devices())
    return importlib.util.find_spec(need) is not None


def runnable_blocks(page):
    text, blocks, previous = page.read_text(encoding="utf-8"), [], None
    for match in BLOCK.finditer(text):
        language, code = match[2], textwrap.dedent(match[4])
        options = dict(word.partition("=")[::2] for word in match[3].split())
        if "output" in options and previous:
            previous[-1] = code
        previous = None
        if language == "python":
            ast.parse(code)
            needs = filter(None, options.get("needs", "").split(","))
            if "fragment" not in options and all(map(is_present, needs)):
                line = text.count("\n", 0, match.start()) + 1
                blocks.append(
                    previous := [f"{page.name}, the block at line {line}", code, options.get("raises"), None]
                )
    return blocks


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path):
    finish(start_script(tmp_path, RUNNER.format(blocks=runnable_blocks(page))))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(
        r"\]\((?!https?:)([^)#\s]+\.\w+|[^)#\s]+/)[#)]", BLOCK.sub("", page.read_text(encoding="utf-8"))
    )
    assert not [target for target in targets if not (page.parent / target).exists()]
