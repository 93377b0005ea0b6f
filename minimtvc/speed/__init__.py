"""Speed-ups that attach to the textbook from outside. None of them changes the mathematics.

`backend.choose_device` attaches them. Those that only a GPU needs are in minimtvc.kernels.
"""
