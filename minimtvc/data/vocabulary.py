"""Text to tokens, and tokens to ids."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Self, TypeAlias

from minimtvc.tokens import END, PAD, START, UNKNOWN

SPECIAL_WORDS = ("<pad>", "<start>", "<end>", "<unknown>")

# What other systems leave around their sentences.
MARKERS = re.compile(
    r"</?s>|<(start|end|pad|bos|eos|sos|go|\|endoftext\|)>|\[(cls|sep|pad|bos|eos)]|\b(start|end)seq\b",
    re.IGNORECASE,
)

Tokenizer: TypeAlias = Callable[[str], list[str]]


def tokenize(text: str) -> list[str]:
    """Lower-case words: "It's red!" gives ["it", "s", "red"].

    A word keeps its marks, such as Hindi's vowel signs. Each ideograph is a word of its own.
    """
    text = _normalized(text)
    words = re.finditer("L[LM]*|IM*", "".join(map(_kind, text)))
    return [text[word.start() : word.end()] for word in words]


def alphanumeric_runs(text: str) -> list[str]:
    """The tokens of checkpoint format 1. A mark ends a word, and ideographs run together."""
    return re.findall(r"[^\W_]+", _normalized(text))


TOKENIZERS: dict[str, Tokenizer] = {"words": tokenize, "alphanumeric": alphanumeric_runs}


def _normalized(text: str) -> str:
    # NFC, because an accented letter can also be stored as a letter and a separate accent.
    return unicodedata.normalize("NFC", text.lower())


@functools.cache
def _kind(character: str) -> str:
    """L for a letter or digit, I for an ideograph, M for a mark or joiner, and else a space."""
    if character.isalnum():
        return "I" if "IDEOGRAPH" in unicodedata.name(character, "") else "L"
    return "M" if unicodedata.category(character)[0] == "M" or character in "\u200c\u200d" else " "


class Vocabulary:
    """`words[i]` is the word with id i. The four special tokens come first."""

    def __init__(self, words: Iterable[str], tokenize: Tokenizer = tokenize) -> None:
        self.words = tuple(dict.fromkeys([*SPECIAL_WORDS, *words]))
        self.ids = {word: index for index, word in enumerate(self.words)}
        self.tokenize = tokenize

    @classmethod
    def of(
        cls, sentences: Iterable[str], min_count: int = 2, tokenize: Tokenizer = tokenize
    ) -> Self:
        """The words seen at least `min_count` times, commonest first."""
        counts = Counter(word for sentence in sentences for word in tokenize(sentence))
        kept = [word for word, count in counts.items() if count >= min_count]
        return cls(sorted(kept, key=lambda word: (-counts[word], word)), tokenize)

    def __len__(self) -> int:
        return len(self.words)

    def encode(self, text: str) -> list[int]:
        return [self.ids.get(word, UNKNOWN) for word in self.tokenize(text)]

    def decode(self, ids: Iterable[int]) -> str:
        """Join the words, leaving out padding and the start and end tokens."""
        return " ".join(self.words[index] for index in ids if index not in (PAD, START, END))
