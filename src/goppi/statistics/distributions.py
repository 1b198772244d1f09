"""The two quantiles that the standard library lacks. Importing SciPy for them would outlast a whole suite."""

import math

Z_95 = 1.959963984540054
"""The normal quantile of a two-sided 95% interval."""

_MANY_DEGREES = 250


def beta_quantile(probability: float, a: float, b: float) -> float:
    low, high = 0.0, 1.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if _beta_cdf(middle, a, b) < probability else (low, middle)
    return (low + high) / 2


def t_95(degrees_of_freedom: int) -> float:
    """Student's t quantile of a two-sided 95% interval."""
    if degrees_of_freedom >= _MANY_DEGREES:  # The series below gets slow, and Fisher's expansion is good to 1e-9.
        z, n = Z_95, degrees_of_freedom
        terms = (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384
        return z + sum(term / n**power for power, term in enumerate(terms, 1))
    x = beta_quantile(0.05, degrees_of_freedom / 2, 0.5)
    return math.sqrt(degrees_of_freedom * (1 - x) / x)


def _beta_cdf(x: float, a: float, b: float) -> float:
    """By the hypergeometric series, whose terms shrink from the first on the near side of the mean."""
    if x > (a + 1) / (a + b + 2):
        return 1 - _beta_cdf(1 - x, b, a)
    total = term = 1.0
    step = 0
    while term > total * 1e-15:
        term *= x * (a + b + step) / (a + 1 + step)
        total += term
        step += 1
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) * total / a
