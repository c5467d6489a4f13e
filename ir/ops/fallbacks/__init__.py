"""The formulas and algorithms that ops name in their ``fallbacks`` and ``forms``.

None introduces double, and none takes more than a fixed multiple of its op's memory.
"""
