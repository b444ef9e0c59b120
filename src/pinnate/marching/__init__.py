"""Initial-value problems, one window of time after another, each as long as its error allows.

In a window every weight of the cells is a polynomial in time, found by collocation. A problem
without space has one weight for each field. Arrays have an axis for the stages before that for the
weights.
"""
