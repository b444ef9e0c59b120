"""Plan how a graph runs as fused loops and matrix products, on no device in particular."""
