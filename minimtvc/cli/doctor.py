import platform
import shutil
from importlib import metadata

import minimtvc

EXTRAS = {
    "lessons": ("jupyterlab", "nbconvert"),
    "cluster": ("distributed",),
}


def doctor() -> None:
    """Show what was found: the device, Java and the extras.

    Example: minimtvc doctor
    """
    from minimtvc import backend
    from minimtvc.evaluation.java import JAVA_REMEDY, meteor_problem
    from minimtvc.video.backbones import torch_problem

    found = {
        "minimtvc": minimtvc.__version__,
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "NumPy": metadata.version("numpy"),
    }
    if problem := backend.gpu_problem():
        found["Device"] = f"CPU. {problem}. {backend.GPU_REMEDY}"
    else:
        cupy = backend.choose_device("gpu")
        card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"]
        found["Device"] = f"GPU: {card.decode()}, through CuPy {cupy.__version__}"
    if problem := meteor_problem():
        found["Java"] = f"{problem}, so METEOR is left out. {JAVA_REMEDY}"
    else:
        found["Java"] = f"{shutil.which('java')}, so METEOR is scored"
    for extra, packages in EXTRAS.items():
        missing = [name for name in packages if not list(metadata.distributions(name=name))]
        remedy = f'{", ".join(missing)} missing. In the clone: pip install -e ".[{extra}]"'
        found[f"Extra {extra}"] = remedy if missing else "installed"
    found["Extra video"] = torch_problem() or "installed"
    found["Extra video"] += ". Only the paper's backbones need it, and clip does not"
    for name, finding in found.items():
        print(f"{name:<14} {finding}")
