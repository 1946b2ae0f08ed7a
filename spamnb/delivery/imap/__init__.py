"""A watcher that moves spam to Junk and learns from the messages that the user moves."""
