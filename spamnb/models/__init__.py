"""What the spam filter and topic models share: a store, learning, forgetting and maintenance."""
