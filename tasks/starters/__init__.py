"""A small working operator set of each kind, for `farm init`.

A starter is the folder here that is named after its kind in `tasks.registry.KINDS`. Its files are data, copied byte
for byte. A final `.in` is dropped from a name on the way, so name Python files `*.py.in` to keep them from mypy,
ruff and the import system.
"""
