"""The image network that turns a frame into features. The only use of torch in the product."""

import hashlib
import logging
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from minimtvc.backend import Array
from minimtvc.data.features import CLIP, full_backbone_name
from minimtvc.data.tables import FilePath
from minimtvc.errors import InputError
from minimtvc.video.frames import need

BATCH = 8
# Named outright, because timm asks first for files that a mirror of the hub may not have.
CLIP_FILE = ("timm/vit_base_patch32_clip_224.openai", "open_clip_model.safetensors")


class Backbone:
    def __init__(self, name: str, weights: FilePath | None = None, device: str = "auto") -> None:
        self.torch, self.name = need("torch"), full_backbone_name(name)
        has_gpu = self.torch.cuda.is_available()
        if device == "gpu" and not has_gpu:
            raise InputError(
                "--device gpu: torch finds no GPU. It needs its CUDA build and a driver."
            )
        self.device = "cuda" if has_gpu and device != "cpu" else "cpu"
        if weights is not None and not Path(weights).is_file():
            raise InputError(f"--weights {weights} does not exist.")
        build = _googlenet if self.name == "googlenet" else _timm
        timm = need("timm")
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
        # Of the values alone, so that a copy in another file format counts as the same weights.
        each = (
            hashlib.sha256(weight.detach().numpy().tobytes()).digest()
            for weight in model.parameters()
        )
        self.weights = hashlib.sha256(b"".join(sorted(each))).hexdigest()[:12]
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
    timm = need("timm")
    if name == CLIP and weights is None:
        weights = need("huggingface_hub").hf_hub_download(*CLIP_FILE)
    local = {"pretrained_cfg_overlay": {"file": str(weights)}} if weights else {}
    # With no classifier timm loads whatever fits, and tells nobody. So listen in on the loading.
    module, outcomes = need("torch").nn.Module, list[Any]()
    load = module.load_state_dict
    with patch.object(module, "load_state_dict", lambda *a, **k: _noted(outcomes, load(*a, **k))):
        model = timm.create_model(name, pretrained=True, num_classes=0, **local)
    for missing, unused in outcomes:
        unused = [key for key in unused if not re.search("head|classif|fc|aux", key, re.I)]
        if missing or unused:
            raise InputError(f"{len(missing)} arrays are missing, and {len(unused)} have no place.")
    return model, timm.data.create_transform(**timm.data.resolve_model_data_config(model))


def _noted(outcomes: list[Any], outcome: Any) -> Any:
    outcomes.append(outcome)
    return outcome


def _googlenet(_: str, weights: FilePath | None) -> tuple[Any, Any]:
    logging.getLogger(__name__).warning("torchvision's GoogLeNet is a stand-in for the paper's.")
    torch, models = need("torch"), need("torchvision.models")
    published = models.GoogLeNet_Weights.IMAGENET1K_V1
    state = torch.load(weights, "cpu", weights_only=True) if weights else published.get_state_dict()
    model = models.googlenet(aux_logits=False, transform_input=True, init_weights=False)
    model.load_state_dict({name: value for name, value in state.items() if "aux" not in name})
    model.fc = torch.nn.Identity()
    return model, published.transforms()
