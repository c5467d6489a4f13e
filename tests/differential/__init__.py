"""Seeded random graphs with open sizes, on onnxruntime and on each path of the product.

``drawing`` makes a graph from the recipes in ``families``, and ``oracle`` runs each node as it is
added. ``rounding`` bounds the error of each value, and ``readings`` corrects onnxruntime where
docs/spec-readings.md departs from it. ``paths`` lists what is held to the result.
"""
