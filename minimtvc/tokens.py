"""The ids of the four special tokens, with which every vocabulary begins."""

PAD, START, END, UNKNOWN = range(4)
