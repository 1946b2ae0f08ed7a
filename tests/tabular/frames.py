"""Seeded synthetic tables."""

import numpy as np
import pandas as pd


def make_mixed_frame(row_count=400):
    """Return a normal, a skewed, a string and a boolean column, and labels of three classes."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=row_count)
    columns = {
        "height": rng.normal(170 + 4 * y, 5),
        "spent": np.where(rng.random(row_count) < 0.3 * y, rng.lognormal(0, 3, row_count), 0),
        "town": np.array(list("abcde"))[y + rng.integers(3, size=row_count)],
        "member": rng.random(row_count) < 0.2 + 0.3 * y,
    }
    return pd.DataFrame(columns), y


def make_correlated_frame(row_count=3000):
    """Return five copies of a weak column, one strong column and an id, and two labels."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=row_count)
    weak = rng.normal(y * 0.8)
    columns = {f"weak {index}": weak for index in range(5)}
    columns["strong"] = np.array(["x", "y"])[y ^ (rng.random(row_count) < 0.15)]
    columns["customer"] = [f"c{code}" for code in rng.integers(row_count // 2, size=row_count)]
    return pd.DataFrame(columns), y


def make_review_frame(row_count=1200):
    """Return a text and a number that are each informative, and two labels."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=row_count)
    opinions = np.array([["cold", "late", "rude", "难吃"], ["tasty", "quick", "kind", "好吃"]])
    fillers = [f"dish{letter}{other}" for letter in "abcdefghij" for other in "abcdefghij"]
    reviews = [
        " ".join([rng.choice(opinions[label ^ (rng.random() < 0.2)]), *rng.choice(fillers, 4)])
        for label in y
    ]
    frame = pd.DataFrame({"review": reviews, "minutes": rng.normal(40 - 15 * y, 10).round(1)})
    return frame, np.array(["bad", "good"])[y]


def make_interacting_frame(row_count=3000):
    """Return labels that are the parity of two columns, with 5% noise, and an unrelated column."""
    rng = np.random.default_rng(0)
    bits = rng.integers(2, size=(2, row_count))
    columns = {f"switch {index}": np.array(["Off", "On"])[row] for index, row in enumerate(bits)}
    columns["colour"] = rng.choice(["red", "green", "blue"], row_count)
    y = (bits.sum(axis=0) + (rng.random(row_count) < 0.05)) % 2
    return pd.DataFrame(columns), np.array(["dark", "light"])[y]
