"""From targets and options to the rows that the ledger takes."""
