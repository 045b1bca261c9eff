"""Every defence against every attacker, with each worst case chosen on validation data."""
