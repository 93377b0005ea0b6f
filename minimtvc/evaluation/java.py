"""The two Java programs that ship with pycocoevalcap: METEOR 1.5 and the PTB tokenizer.

This module runs them itself. pycocoevalcap's METEOR wrapper hangs when Java dies, and misreads
the scores where the locale writes a decimal comma. Its PTB wrapper writes into its own folder,
and a line break within a caption makes it shift every later caption onto the wrong clip.
"""

import queue
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from pycocoevalcap.tokenizer import ptbtokenizer

from minimtvc.errors import ToolError
from minimtvc.interrupts import APART

JAVA_REMEDY = "To get it, install Java (conda install -c conda-forge openjdk, or default-jre)."
REPLY_SECONDS = 180  # the first reply waits for the paraphrase table to load


def _jar() -> Path:
    package = find_spec("pycocoevalcap")
    assert package is not None and package.submodule_search_locations is not None
    return Path(next(iter(package.submodule_search_locations)), "meteor", "meteor-1.5.jar")


def meteor_problem() -> str | None:
    """Say why METEOR cannot run, or return None if it can."""
    java = shutil.which("java")
    ask_version = partial(subprocess.run, capture_output=True, timeout=REPLY_SECONDS)
    try:
        # macOS has a `java` that only says that Java is missing.
        if java is None or ask_version([java, "-version"]).returncode:
            return "Java was not found"
    except subprocess.TimeoutExpired:
        return "Java does not answer"
    return None if _jar().exists() else "pycocoevalcap was installed without its METEOR jar"


class Meteor:
    """One Java process, which takes about ten seconds to start and then scores quickly."""

    def __init__(self) -> None:
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115 (closed in `close`)
        java = [
            "java",
            "-Xmx2G",
            "-Duser.language=en",
            "-Duser.country=US",
            "-Dfile.encoding=UTF-8",
        ]
        # Under a path with a space or an accent, the jar cannot find its own table.
        table = ["-a", "data/paraphrase-en.gz"]
        self._process = subprocess.Popen(
            [*java, "-jar", _jar().name, "-", "-", "-stdio", "-l", "en", "-norm", *table],
            cwd=_jar().parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._complaints,
            encoding="utf-8",
            **APART,  # Ctrl-C is for the trainer, which may still want a score
        )
        self._replies: queue.Queue[str | None] = queue.Queue()
        self._reader = threading.Thread(target=self._read_replies, daemon=True)
        self._reader.start()

    def score(self, predictions: Sequence[str], references: Sequence[Sequence[str]]) -> float:
        """The corpus score of tokenised sentences, from 0 to 1."""
        statistics = [self.statistics(*pair) for pair in zip(predictions, references, strict=True)]
        # One score a sentence comes back, and then the corpus's.
        return float(self._ask(["EVAL", *statistics], replies=len(statistics) + 1))

    def statistics(self, prediction: str, references: Sequence[str]) -> str:
        return self._ask(["SCORE", *references, prediction], replies=1)

    def close(self) -> None:
        self._process.kill()
        self._reader.join()
        with suppress(OSError):  # what a dead Java was still to be sent
            self._process.communicate()
        self._complaints.close()

    def _ask(self, fields: Sequence[str], replies: int) -> str:
        """Send one line. Returns the last of the lines that answer it."""
        assert self._process.stdin is not None
        reply = None
        watchdog = threading.Timer(REPLY_SECONDS, self._process.kill)  # a full pipe blocks a write
        watchdog.start()
        try:
            print(" ||| ".join(fields), file=self._process.stdin, flush=True)
            for _ in range(replies):
                if (reply := self._replies.get(timeout=REPLY_SECONDS)) is None:
                    break
        except (OSError, queue.Empty):
            reply = None
        finally:
            watchdog.cancel()
        if reply is None:
            self._complaints.seek(0)
            said = self._complaints.read(300).decode(errors="replace").strip()
            raise ToolError(f"METEOR stopped answering. It needs 2 GB of memory. Java: {said!r}")
        return reply

    def _read_replies(self) -> None:
        assert self._process.stdout is not None
        for line in self._process.stdout:
            self._replies.put(line.strip())
        self._replies.put(None)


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
