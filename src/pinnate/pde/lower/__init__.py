"""Lowering: from the residuals of a problem to a loss over the weights of networks."""
