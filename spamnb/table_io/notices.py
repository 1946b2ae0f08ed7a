"""Format the lists that notices and error messages contain."""

from collections.abc import Sequence


def format_line_numbers(line_numbers: Sequence[int]) -> str:
    """Return "line 3" or "lines 3, 4", with at most five numbers."""
    text = ", ".join(map(str, line_numbers[:5])) + (", ..." if len(line_numbers) > 5 else "")
    return f"line {text}" if len(line_numbers) == 1 else f"lines {text}"


def format_items(items: Sequence[str], max_count: int = 3) -> str:
    """Join the first `max_count` items, and count the others.

    >>> format_items(["a", "b", "c", "d", "e"])
    'a, b, c and 2 more'
    """
    suffix = f" and {len(items) - max_count:,} more" if len(items) > max_count else ""
    return ", ".join(item[:80] for item in items[:max_count]) + suffix
