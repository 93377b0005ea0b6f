import pytest

from minimtvc import InputError
from minimtvc.runs.config import PRESETS, config_text, load_config, parse_override

# Appendix B: learning rate, init range, and the blocks of the primary task and the others.
PAPER = {
    "msvd-baseline": (1e-4, 0.05, {"captioning": 1}),
    "msvd-attention": (1e-4, 0.05, {"captioning": 1}),
    "msvd-1-to-m": (1e-4, 0.05, {"captioning": 100, "prediction": 200}),
    "msvd-m-to-1": (1e-4, 0.08, {"captioning": 100, "entailment": 50}),
    "msvd-m-to-m": (1e-4, 0.08, {"captioning": 100, "prediction": 100, "entailment": 50}),
    "msrvtt-m-to-m": (1e-4, 0.05, {"captioning": 100, "prediction": 20, "entailment": 20}),
    "mvad-m-to-m": (1e-3, 0.05, {"captioning": 100, "prediction": 5, "entailment": 5}),
    "snli-baseline": (1e-3, 0.08, {"entailment": 1}),
    "snli-m-to-1": (1e-3, 0.08, {"entailment": 100, "captioning": 20}),
}


@pytest.mark.parametrize("preset", PAPER)
def test_presets_carry_the_papers_settings(preset):
    config, is_mvad = load_config(preset), preset.startswith("mvad")
    model, training = config.model, config.training
    assert (training.learning_rate, model.init_range, config.blocks) == PAPER[preset]
    assert config.primary == next(iter(PAPER[preset][2]))
    assert (model.hidden_size, model.lstm_init_range) == ((512, 0.1) if is_mvad else (1024, None))
    assert (model.embedding_size, training.batch_size, training.dropout) == (512, 32, 0.5)
    assert len(training.select_by) == (1 if is_mvad else 4) and "METEOR" in training.select_by
    assert model.attention == (preset != "msvd-baseline")


@pytest.mark.parametrize("preset", PRESETS)
def test_a_written_config_reads_back_the_same(preset, tmp_path):
    config = load_config(preset, {"data.captioning": 'odd "name"\\é'})
    (tmp_path / "c.toml").write_text(config_text(config), encoding="utf-8-sig", newline="\r\n")
    assert load_config(tmp_path / "c.toml") == config
    assert preset in PAPER or "METEOR" not in config.training.select_by


def test_a_folder_in_a_file_is_relative_to_the_file(tmp_path):
    (tmp_path / "c.toml").write_text('[data]\ncaptioning = "clips"')
    assert load_config(tmp_path / "c.toml").data.captioning == tmp_path.resolve() / "clips"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3", 3),
        (".5", 0.5),
        ("1e-3", 1e-3),
        ("false", False),
        ("a/b c", "a/b c"),
        ('["loss"]', ["loss"]),
        ("[BLEU-4, CIDEr-D]", ["BLEU-4", "CIDEr-D"]),
    ],
)
def test_set_reads_values_as_people_type_them(text, value):
    assert parse_override(f"key = {text}") == ("key", value)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"training.dropuot": 0.1}, "'training.dropuot'. Did you mean 'training.dropout'"),
        ({"hidden_size": 3}, "Did you mean 'model.hidden_size'"),
        ({"training.dropout": 1}, "training.dropout = 1"),
        ({"training.learning_rate": float("nan")}, "training.learning_rate"),
        ({"training.steps": True}, "training.steps"),
        ({"training.select_by": "loss"}, "must be a list"),
        ({"training.select_by": ["loss", "BLEU-4"]}, "select_by"),
        ({"mixing.captioning": 0}, "primary task"),
        ({"model.share_attention": ["prediction"]}, "share_attention"),
    ],
)
def test_a_bad_setting_is_named(overrides, message):
    with pytest.raises(InputError, match=message):
        load_config("small-attention", overrides)
