"""The ids of the four special tokens, with which every vocabulary begins."""

PAD, START, END, UNKNOWN = range(4)
NEVER_SAID = [PAD, START, UNKNOWN]
