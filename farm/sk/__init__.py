"""The subcommands of the vendor's sk-operator-build-package, with their builds run on the farm."""
