"""Importing what the `video` extra installs."""

import importlib
from typing import Any

from minimtvc.errors import ToolError


def need(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ToolError(
            f'Reading video needs {error.name}. In the clone: pip install -e ".[video]"'
        ) from None
