"""The formulas and algorithms that ops name in their ``fallbacks`` and ``forms``.

None introduces double, and none takes memory quadratic in its input.
"""
