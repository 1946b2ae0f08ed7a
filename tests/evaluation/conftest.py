import random

import pytest


@pytest.fixture
def write_set(tmp_path):
    """Write a directory of mails for each label, with words of that label and shared ones."""

    def write(name, labels=("ham", "spam"), message_count=30, seed=0, signal_count=6):
        rng = random.Random(seed)
        for prefix, label in zip("abcdef", labels, strict=False):
            directory = tmp_path / name / label
            directory.mkdir(parents=True)
            for number in range(message_count):
                words = [f"{prefix}word{rng.randrange(12)}" for _ in range(signal_count)]
                words += [f"shared{rng.randrange(300)}" for _ in range(12)]
                (directory / f"{number}.eml").write_text(f"Subject: note\n\n{' '.join(words)}\n")
        return tmp_path / name

    return write
