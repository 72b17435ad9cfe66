"""SigLIP's two towers, filled from the files of the transformers library.

The towers are trained so that a picture and a sentence about it get similar vectors. keras-hub has
their layers, but no converter for those files.
"""

import string
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

VOCABULARIES = ("spiece.model", "tokenizer.model")
"""The tokenizer's file in the first SigLIP, and in SigLIP 2."""

# A config.json leaves out whatever equals the base model's.
_BASE = {
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "layer_norm_eps": 1e-6,
    "image_size": 224,
    "patch_size": 16,
    "max_position_embeddings": 64,
}
_SENTENCES_PER_BATCH = 32
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_PARTS = ("weight", "bias")


def tower_config(config: Mapping[str, Any], tower: str) -> dict[str, Any]:
    """`tower` is "vision" or "text"."""
    return _BASE | config.get(f"{tower}_config", {})


def image_tower(folder: Path, config: Mapping[str, Any]) -> keras.Model:
    import keras_hub

    own, stored = tower_config(config, "vision"), _Weights(folder, "vision_model")
    shape = own["image_size"], own["image_size"], 3
    model = keras_hub.models.SigLIPVisionEncoder(
        own["patch_size"], image_shape=shape, **_sizes(own)
    )
    patches, head = model.embedding.patch_embedding, model.head
    patches.kernel.assign(stored["embeddings.patch_embedding.weight"].transpose(2, 3, 1, 0))
    patches.bias.assign(stored["embeddings.patch_embedding.bias"])
    stored.fill_encoder(model, "post_layernorm")

    head.probe.assign(stored["head.probe"])
    weights, biases = (np.split(stored[f"head.attention.in_proj_{x}"], 3) for x in _PARTS)
    for layer, weight, bias in zip(_projections(head.attention), weights, biases, strict=False):
        _assign(layer, weight, bias)
    stored.fill(head.attention.output_dense, "head.attention.out_proj")
    stored.fill(head.layer_norm, "head.layernorm")
    stored.fill(head.mlp.fc1, "head.mlp.fc1")
    stored.fill(head.mlp.fc2, "head.mlp.fc2")
    return model


def embed_sentences(
    folder: Path, config: Mapping[str, Any], vocabulary: Path, sentences: Sequence[str]
) -> np.ndarray:
    """Returns a vector for each sentence, in the space of the image tower's output."""
    import keras_hub

    own, stored = tower_config(config, "text"), _Weights(folder, "text_model")
    length = own["max_position_embeddings"]
    # Only the words in use are loaded, since SigLIP 2's vocabulary takes 800 MB.
    used, tokens = np.unique(_tokens(vocabulary, sentences, length), return_inverse=True)
    model = keras_hub.models.SigLIPTextEncoder(
        vocabulary_size=len(used),
        embedding_dim=own["hidden_size"],
        max_sequence_length=length,
        projection_dim=own.get("projection_size"),
        **_sizes(own),
    )
    words = stored.rows("embeddings.token_embedding.weight", used)
    model.embedding.token_embedding.embeddings.assign(words)
    stored.fill_encoder(model, "final_layer_norm")
    stored.fill(model.head, "head")
    batches = np.array_split(tokens, len(tokens) // _SENTENCES_PER_BATCH + 1)
    return np.concatenate([model({"token_ids": batch}).numpy() for batch in batches])


def _tokens(vocabulary: Path, sentences: Sequence[str], length: int) -> np.ndarray:
    """The tower was trained on lower case, padded to its full length, and needs both."""
    from sentencepiece import SentencePieceProcessor

    tokenizer = SentencePieceProcessor(model_proto=vocabulary.read_bytes())
    end, is_first = tokenizer.eos_id(), vocabulary.name == VOCABULARIES[0]
    tokens = np.full((len(sentences), length), end if is_first else tokenizer.pad_id())
    for row, sentence in zip(tokens, sentences, strict=True):
        text = sentence.translate(_NO_PUNCTUATION) if is_first else sentence
        own = [*tokenizer.encode(text.lower())[: length - 1], end]
        row[: len(own)] = own
    return tokens


def _sizes(config: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "hidden_dim": config["hidden_size"],
        "num_layers": config["num_hidden_layers"],
        "num_heads": config["num_attention_heads"],
        "intermediate_dim": config["intermediate_size"],
        "layer_norm_epsilon": config["layer_norm_eps"],
    }


class _Weights:
    """One tower's arrays, each read from its file when it is asked for."""

    def __init__(self, folder: Path, tower: str) -> None:
        from safetensors import safe_open

        files = [safe_open(path, "numpy") for path in folder.glob("*.safetensors")]
        self._files = {name: file for file in files for name in file.keys()}  # noqa: SIM118
        self._tower = tower

    def __getitem__(self, name: str) -> np.ndarray:
        name = f"{self._tower}.{name}"
        return self._files[name].get_tensor(name)

    def rows(self, name: str, numbers: np.ndarray) -> np.ndarray:
        name = f"{self._tower}.{name}"
        table = self._files[name].get_slice(name)
        return np.concatenate([table[number : number + 1] for number in numbers.tolist()])

    def fill(self, layer: keras.Layer, name: str) -> None:
        _assign(layer, *(self[f"{name}.{part}"] for part in _PARTS))

    def fill_encoder(self, model: keras.Model, last_norm: str) -> None:
        """Fills what both towers have: positions, blocks and a last normalisation."""
        positions = self["embeddings.position_embedding.weight"]
        model.embedding.position_embedding.embeddings.assign(positions)
        for number, block in enumerate(model.encoder_layers):
            names = [f"self_attn.{each}_proj" for each in ("q", "k", "v", "out")]
            names += ["layer_norm1", "layer_norm2", "mlp.fc1", "mlp.fc2"]
            layers = _projections(block.self_attn)
            layers += [block.layer_norm1, block.layer_norm2, block.mlp.fc1, block.mlp.fc2]
            for layer, name in zip(layers, names, strict=True):
                self.fill(layer, f"encoder.layers.{number}.{name}")
        self.fill(model.post_layer_norm, last_norm)


def _projections(attention: keras.Layer) -> list[keras.Layer]:
    own = attention
    return [own.query_dense, own.key_dense, own.value_dense, own.output_dense]


def _assign(layer: keras.Layer, weight: np.ndarray, bias: np.ndarray) -> None:
    """PyTorch stores a matrix as (outputs, inputs), with an attention's heads side by side."""
    for variable, values in zip(layer.weights, (weight.T, bias), strict=True):
        variable.assign(values.reshape(variable.shape))
