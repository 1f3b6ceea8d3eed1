"""Speed and memory targets, each a ratio taken in one run. docs/performance.md has the method."""
