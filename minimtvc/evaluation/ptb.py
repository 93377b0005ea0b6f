"""The Penn Treebank tokenizer, as the COCO server applies it before scoring.

pycocoevalcap's wrapper writes into its own folder, and a line break within a caption makes it
shift every later caption onto the wrong clip. So this module runs the Java program itself.
"""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from pycocoevalcap.tokenizer import ptbtokenizer

from minimtvc.errors import ToolError
from minimtvc.evaluation.meteor import JAVA_REMEDY


def require_java() -> None:
    if shutil.which("java") is None:
        raise ToolError(f"The PTB tokenizer needs Java. {JAVA_REMEDY}")


def ptb_tokenized(sentences: Sequence[str]) -> list[str]:
    jar = Path(ptbtokenizer.__file__).with_name(ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR)
    program = [
        "java",
        "-Dfile.encoding=UTF-8",
        "-cp",
        str(jar),
        "edu.stanford.nlp.process.PTBTokenizer",
    ]
    # METEOR separates its fields with "|||".
    lines = "".join(" ".join(sentence.replace("|", " ").split()) + "\n" for sentence in sentences)
    done = subprocess.run(
        [*program, "-preserveLines", "-lowerCase"],
        input=lines,
        capture_output=True,
        encoding="utf-8",
    )
    tokenized = done.stdout.split("\n")[:-1]
    if done.returncode or len(tokenized) != len(sentences):
        raise ToolError(f"The PTB tokenizer failed. Java: {done.stderr[:300]!r}")
    dropped = set(ptbtokenizer.PUNCTUATIONS)
    return [" ".join(word for word in line.split() if word not in dropped) for line in tokenized]
