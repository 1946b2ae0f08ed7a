"""Reading mail: from folders and mailboxes to messages, and from a message to its text."""
