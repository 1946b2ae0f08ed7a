"""The filter in the mail path: a pipe, a spamd-compatible daemon and an IMAP watcher."""
