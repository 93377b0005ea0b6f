"""Shrinking the paper's presets to a laptop, for real data or for the shapes world."""

from typing import Any

from minimtvc.training.config_files import flat_settings, load_config

SMALL_SEEDS = 3
_SMALL = {
    "data.max_frames": 25,
    "model.embedding_size": 256,
    "model.hidden_size": 256,
    "model.init_range": 0.08,
    "training.learning_rate": 1e-3,
    "training.captions_per_clip": 4,
    "training.steps": 1000,
    "training.validate_every": 200,
}
_FROM_SHAPES = ("model.embedding_size", "model.hidden_size", "model.init_range")
_FROM_SHAPES_TRAINING = ("learning_rate", "dropout", "steps", "validate_every")


def small_settings(preset: str, on_shapes: bool) -> dict[str, Any]:
    """What `--scale small` changes in a preset. The mixing keeps its ratio, in shorter blocks."""
    settings, shortening = dict[str, Any](_SMALL), 5
    if on_shapes:
        shapes = flat_settings(load_config("shapes"))
        keys = [*_FROM_SHAPES, *(f"training.{key}" for key in _FROM_SHAPES_TRAINING)]
        settings, shortening = {key: shapes[key] for key in keys}, 25
    config = load_config(preset)
    if len(config.training.select_by) > 1:  # so that no worker needs Java, or its 2 GB
        settings["training.select_by"] = ["BLEU-4", "ROUGE-L", "CIDEr-D"]
    if config.mixing.get(config.primary, 0) >= 100:  # the paper's blocks, and no shorter ones
        settings |= {f"mixing.{task}": max(1, n // shortening) for task, n in config.mixing.items()}
    return settings
