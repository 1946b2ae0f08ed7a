"""A daemon that speaks the protocol of SpamAssassin's spamd."""
