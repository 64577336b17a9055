"""The Airy functions."""

from collections.abc import Iterator

from mpmath import mp, mpf

from .writing import F64, double_polynomial, double_table


def definitions() -> Iterator[str]:
    anchors = [mpf(3 * step) / 16 for step in range(-64, 64)]
    for name, function in [("Ai", mp.airyai), ("Bi", mp.airybi)]:
        for suffix, derivative in [("", 0), ("_PRIME", 1)]:
            with mp.workprec(80):
                words = [F64.word(function(x, derivative)) for x in anchors]
            about = name + "'" * derivative + " at the multiples of 3/16 from -12 on."
            yield double_table(f"AIRY_{name.upper()}{suffix}", about, words)

    # DLMF 9.7.2.
    values = [mpf(1)]
    for k in range(1, 20):
        values.append(values[-1] * (6 * k - 5) * (6 * k - 3) * (6 * k - 1) / (216 * k * (2 * k - 1)))
    slopes = [term * (1 + 6 * k) / (1 - 6 * k) for k, term in enumerate(values)]
    for name, terms, of in [("VALUE", values, "Ai and Bi"), ("SLOPE", slopes, "Ai' and Bi'")]:
        yield double_polynomial(f"AIRY_{name}_ODD", f"Terms 1, 3, ... of the asymptotic series of {of}.", terms[1::2])
        yield double_polynomial(f"AIRY_{name}_EVEN", "Its terms 2, 4, ...", terms[2::2])
