"""Run folders: configs, presets, checkpoints, resuming, and captioning from a run."""
