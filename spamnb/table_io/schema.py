"""The schema of a table: the type of each column, so that prediction reads as training did."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from spamnb.arrays import Floats


class Scale(StrEnum):
    """How the cells of a numeric column are written."""

    PLAIN_NUMBERS = "plain numbers"
    PERCENTAGES = "percentages"
    FRACTIONS = "fractions"  # compatible with percentages: a spreadsheet stores 12% as 0.12
    DATES = "dates"
    DURATIONS = "durations"

    @classmethod
    def from_numbers(cls, numbers: Floats) -> Scale:
        return cls.PLAIN_NUMBERS if (np.abs(numbers) > 1).any() else cls.FRACTIONS


@dataclass
class Schema:
    """It is saved with the model, under these field names."""

    names: list[str]  # every column, in the file's order
    target: str
    units: dict[str, str] = field(default_factory=dict)  # of the numeric columns; often ""
    scales: dict[str, Scale] = field(default_factory=dict)  # of the numeric columns
    categories: dict[str, list[str]] = field(default_factory=dict)
    texts: list[str] = field(default_factory=list)

    @property
    def features(self) -> list[str]:
        """The names of the columns that the model uses."""
        used_names = {*self.units, *self.categories, *self.texts}
        return [name for name in self.names if name in used_names]
