"""A SigLIP with two narrow blocks and seeded weights, in the files of the transformers library."""

import io
import json

import numpy as np

WIDTH, INNER, BLOCKS, LENGTH, SIDE, PATCH, WORDS = 16, 24, 2, 32, 8, 4, 29
PIXELS = np.random.default_rng(1).uniform(-1, 1, (2, SIDE, SIDE, 3)).astype("float32")


def shapes():
    def layer(name, *shape):
        return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}

    def mlp(name):
        return layer(f"{name}.mlp.fc1", INNER, WIDTH) | layer(f"{name}.mlp.fc2", WIDTH, INNER)

    found = {}
    for block in (
        f"{x}_model.encoder.layers.{n}" for x in ("vision", "text") for n in range(BLOCKS)
    ):
        for part in ("q", "k", "v", "out"):
            found |= layer(f"{block}.self_attn.{part}_proj", WIDTH, WIDTH)
        found |= layer(f"{block}.layer_norm1", WIDTH) | layer(f"{block}.layer_norm2", WIDTH)
        found |= mlp(block)
    return {
        **found,
        **layer("vision_model.embeddings.patch_embedding", WIDTH, 3, PATCH, PATCH),
        "vision_model.embeddings.position_embedding.weight": ((SIDE // PATCH) ** 2, WIDTH),
        **layer("vision_model.post_layernorm", WIDTH),
        "vision_model.head.probe": (1, 1, WIDTH),
        "vision_model.head.attention.in_proj_weight": (3 * WIDTH, WIDTH),
        "vision_model.head.attention.in_proj_bias": (3 * WIDTH,),
        **layer("vision_model.head.attention.out_proj", WIDTH, WIDTH),
        **layer("vision_model.head.layernorm", WIDTH),
        **mlp("vision_model.head"),
        "text_model.embeddings.token_embedding.weight": (WORDS + 1, WIDTH),
        "text_model.embeddings.position_embedding.weight": (LENGTH, WIDTH),
        **layer("text_model.final_layer_norm", WIDTH),
        **layer("text_model.head", WIDTH, WIDTH),
    }


def write_siglip(folder):
    import sentencepiece
    from safetensors.numpy import save_file

    generator, tensors = np.random.default_rng(0), {}
    for name, shape in shapes().items():
        is_gain = "norm" in name and name.endswith("weight")
        tensors[name] = (is_gain + generator.normal(0, 0.3, shape)).astype("float32")
    save_file(tensors, folder / "model.safetensors")

    tower = {"hidden_size": WIDTH, "intermediate_size": INNER, "num_hidden_layers": BLOCKS}
    tower["num_attention_heads"] = 2
    config = {
        "model_type": "siglip",
        "vision_config": tower | {"image_size": SIDE, "patch_size": PATCH},
        "text_config": tower | {"max_position_embeddings": LENGTH, "vocab_size": WORDS + 1},
    }
    (folder / "config.json").write_text(json.dumps(config))
    scaling = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(scaling))

    vocabulary = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["abcdefghijklm nopqrstuvwxyz"]),
        model_writer=vocabulary,
        model_type="char",
        **{"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1, "minloglevel": 2},
    )
    (folder / "spiece.model").write_bytes(vocabulary.getvalue())
    return folder
