"""How long to wait before trying again."""

import random


def back_off(first_seconds: float, failures: int) -> float:
    """Twice as long after each failure, and a little at random, so that those who failed together come back apart."""
    return first_seconds * 2.0 ** (failures - 1) * random.uniform(1, 1.5)
