"""A small network in each cell of an adaptive tree, fitted by nested dissection.

Each cell has one frozen hidden layer of Legendre features in its own coordinates, and trained
output weights. Across a face the fields and their lower normal derivatives must agree, as further
rows of the least-squares problem.
"""
