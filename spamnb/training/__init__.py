"""Keep a model in step with the user's folders: what is new, what has moved, what stays."""
