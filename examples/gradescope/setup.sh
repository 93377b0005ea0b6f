#!/usr/bin/env bash
# Gradescope's image has Python 3.10, and minimtvc needs 3.11. uv finds or fetches a newer one.
# Zip this file with run_autograder and the wheel from `pip wheel --no-deps .`.
set -euo pipefail
root=${AUTOGRADER:-/autograder}

python3 -m pip install --quiet --target "$root/uv" uv
"$root/uv/bin/uv" venv --quiet --python ">=3.11,<3.14" "$root/venv"
"$root/uv/bin/uv" pip install --quiet --python "$root/venv" "$root"/source/minimtvc-*.whl
