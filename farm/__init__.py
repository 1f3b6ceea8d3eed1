"""How work runs: planning, ledger, store, workers, monitoring and the command line."""
