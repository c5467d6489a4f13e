"""Making graphs. Ops see an ``Emitter``; the ``Builder`` is the one that there is."""
