"""Pictures of functions over regions, of training, and of a problem's points.

Matplotlib is imported only when a picture is drawn.
"""
