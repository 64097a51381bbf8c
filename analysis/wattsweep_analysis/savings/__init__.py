"""What the profiles have saved, from the nodes' ledgers. See docs/ledger.md."""
