"""Text to tokens, and tokens to ids."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Self

PAD, START, END, UNKNOWN = range(4)
SPECIAL_WORDS = ("<pad>", "<start>", "<end>", "<unknown>")


def tokenize(text: str) -> list[str]:
    """Lower-case runs of letters and digits: "It's red!" gives ["it", "s", "red"]."""
    # NFC, because an accented letter can also be stored as a letter and a separate accent.
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text.lower()))


class Vocabulary:
    """`words[i]` is the word with id i. The four special tokens come first."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = tuple(dict.fromkeys([*SPECIAL_WORDS, *words]))
        self.ids = {word: index for index, word in enumerate(self.words)}

    @classmethod
    def of(cls, sentences: Iterable[str], min_count: int = 2) -> Self:
        """The words seen at least `min_count` times, commonest first."""
        counts = Counter(word for sentence in sentences for word in tokenize(sentence))
        kept = [word for word, count in counts.items() if count >= min_count]
        return cls(sorted(kept, key=lambda word: (-counts[word], word)))

    def __len__(self) -> int:
        return len(self.words)

    def encode(self, text: str) -> list[int]:
        return [self.ids.get(word, UNKNOWN) for word in tokenize(text)]

    def decode(self, ids: Iterable[int]) -> str:
        """Join the words, leaving out padding and the start and end tokens."""
        return " ".join(self.words[index] for index in ids if index not in (PAD, START, END))
