"""The image networks that turn a frame into features. All but CLIP need PyTorch."""

import importlib
import inspect
import logging
import re
import sys
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from minimtvc.backend import Array, choose_device
from minimtvc.data.features import CLIP, full_backbone_name
from minimtvc.data.tables import FilePath
from minimtvc.errors import InputError, ToolError
from minimtvc.video.clip_weights import image_tower, weights_digest

BATCH = 8


class Backbone(NamedTuple):
    features: Callable[[Iterable[Any]], Array]  # from PIL images to (frames, width), float32
    weights: str  # a digest


def open_backbone(name: str, weights: FilePath | None = None, device: str = "auto") -> Backbone:
    if weights is not None and not Path(weights).is_file():
        raise InputError(f"--weights {weights} does not exist.")
    if full_backbone_name(name) != CLIP:
        network = TorchNetwork(name, weights, device)
        return Backbone(network, network.weights)
    xp = choose_device(device) if device == "gpu" else np  # it has not yet run on a real card
    tower, digest = image_tower(weights)
    return Backbone(tower.to(xp), digest)


def torch_problem() -> str | None:
    """Say why the paper's backbones cannot run, or return None."""
    for module in ("torch", "torchvision", "timm"):
        try:
            importlib.import_module(module)
        except Exception as error:  # a torchvision that was built for another torch raises anything
            if isinstance(error, ModuleNotFoundError):
                return f'{error.name} is missing. In the clone: pip install -e ".[video]"'
            reason = str(error).partition("\n")[0]
            return f"{module} does not load ({reason}). Install torch and torchvision together"
    return None


class TorchNetwork:
    def __init__(self, name: str, weights: FilePath | None = None, device: str = "auto") -> None:
        if problem := torch_problem():
            raise ToolError(f"The backbone {name} needs PyTorch, and clip does not. {problem}.")
        self.torch, self.name = importlib.import_module("torch"), full_backbone_name(name)
        has_gpu = self.torch.cuda.is_available()
        if device == "gpu" and not has_gpu:
            raise InputError(
                "--device gpu: torch finds no GPU. It needs its CUDA build and a driver."
            )
        self.device = "cuda" if has_gpu and device != "cpu" else "cpu"
        build = _googlenet if self.name == "googlenet" else _timm
        timm = importlib.import_module("timm")
        if self.name != "googlenet" and not timm.is_model(self.name):
            raise InputError(
                f"Unknown backbone {name!r}. Choose clip, inception_v4, vgg16, googlenet "
                "or a timm model."
            )
        try:
            model, self.transform = build(self.name, weights)
        except Exception as error:  # the hub, torch and safetensors each raise their own kinds
            remedy = (
                "Is it this backbone's?" if weights else "Without a network, give --weights FILE."
            )
            reason = str(error).partition("\n")[0][:200]
            raise InputError(f"Cannot load the weights of {name}: {reason} {remedy}") from None
        self.weights = weights_digest(weight.detach().numpy() for weight in model.parameters())
        self.model = model.eval().to(self.device)

    def __call__(self, pictures: Iterable[Any]) -> Array:
        """(frames, width), float32. Only a batch of pictures is held at a time."""
        tensors, features = map(self.transform, pictures), []
        with self.torch.inference_mode():
            while batch := list(islice(tensors, BATCH)):
                features.append(self.model(self.torch.stack(batch).to(self.device)).cpu().numpy())
        return np.concatenate(features)


def _timm(name: str, weights: FilePath | None) -> tuple[Any, Any]:
    """With no classifier, a timm model gives its pooled output, and VGG its fc7."""
    timm = importlib.import_module("timm")
    model = timm.create_model(name, pretrained=weights is None, num_classes=0)
    if weights is not None:  # loaded here, since timm would take whatever fits and tell nobody
        family = vars(sys.modules[type(model).__module__])
        renaming = family.get("checkpoint_filter_fn") or family.get("_filter_fn")
        stored = timm.models.load_state_dict(str(weights))
        arguments = (
            (stored, model)[: len(inspect.signature(renaming).parameters)] if renaming else ()
        )
        missing, unused = model.load_state_dict(
            renaming(*arguments) if renaming else stored, strict=False
        )
        unused = [
            key for key in unused if not re.search("head|classif|fc|aux|last_linear", key, re.I)
        ]
        if missing or unused:
            raise InputError(f"{len(missing)} arrays are missing, and {len(unused)} have no place.")
    return model, timm.data.create_transform(**timm.data.resolve_model_data_config(model))


def _googlenet(_: str, weights: FilePath | None) -> tuple[Any, Any]:
    logging.getLogger(__name__).warning("torchvision's GoogLeNet is a stand-in for the paper's.")
    torch, models = map(importlib.import_module, ("torch", "torchvision.models"))
    published = models.GoogLeNet_Weights.IMAGENET1K_V1
    state = torch.load(weights, "cpu", weights_only=True) if weights else published.get_state_dict()
    model = models.googlenet(aux_logits=False, transform_input=True, init_weights=False)
    model.load_state_dict({name: value for name, value in state.items() if "aux" not in name})
    model.fc = torch.nn.Identity()
    return model, published.transforms()
