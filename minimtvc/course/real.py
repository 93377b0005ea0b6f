"""Real clips for the lessons."""

import os
from pathlib import Path

import pooch

import minimtvc
from minimtvc.data import Dataset
from minimtvc.errors import InputError, ToolError

VARIABLE = "MINIMTVC_STARTER"


def starter_clips() -> Dataset | None:
    """459 clips of MSVD (Chen and Dolan, 2011). If their captions cannot be had, it says why.

    The captions are fetched once, unless MINIMTVC_STARTER names a folder that is ready.
    """
    folder = Path(os.environ.get(VARIABLE) or pooch.os_cache("minimtvc") / "starter")
    try:
        if VARIABLE not in os.environ and not folder.exists():
            minimtvc.prepare("starter", [], folder, download=True)
        return Dataset.open(folder)
    except (InputError, ToolError) as error:
        print(f"The cells on real clips are skipped. {error}")
        print(
            "To get the clips' captions (3.5 MB): minimtvc prepare starter --download --out "
            f"{folder}"
        )
        return None
