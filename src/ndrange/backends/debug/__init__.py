"""The debug device, which runs the Python function itself.

`typings` learns from the compiler what type each expression has. `rewriting` compiles the function again,
at the same file and lines, with its operators, subscripts and calls routed through `sites`. These apply the
kernel language's `numbers`, and reach arrays through `memory`, which tells `races` of every access.
`items` runs the items and their barriers.
"""
