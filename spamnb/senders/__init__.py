"""Who sent a message: its domains, its authentication results and the user's sender rules."""
