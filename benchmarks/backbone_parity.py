"""Compares each family of backbones with its publisher's PyTorch code, on one photo.

`python benchmarks/backbone_parity.py PHOTO PYTHON`, where PYTHON is the interpreter of a separate
environment with torch, torchvision, transformers and timm. Besides some published models, that
code saves one model of each family with random weights, so that no large download is needed.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

PUBLISHED = [
    ("facebook/dinov2-small", 126),
    ("facebook/dinov2-small", 182),
    ("google/vit-base-patch16-224", 224),
    ("google/vit-base-patch16-224-in21k", 224),
    ("google/siglip-base-patch16-224", 224),
    ("google/siglip2-base-patch16-224", 224),
    ("timm/resnet18.a1_in1k", 224),
]
_SMALL = {"hidden_size": 64, "num_hidden_layers": 4, "num_attention_heads": 2, "image_size": 224}
TRANSFORMERS = {
    "dinov2_with_registers": {**_SMALL, "patch_size": 14},
    "dinov3_vit": {**_SMALL, "intermediate_size": 128, "num_register_tokens": 4},
    "deit": {**_SMALL, "intermediate_size": 128},
    "swin": {"embed_dim": 24, "depths": [2, 2, 2, 2]},
}
# These two families are published with a classifier, which changes their weights' names.
WITH_HEAD = {"deit": "DeiTForImageClassificationWithTeacher", "swin": "SwinForImageClassification"}
TIMM = (
    "cspresnet50",
    "darknet53",
    "densenet121",
    "efficientnet_b0",
    "efficientnet_b5",
    "efficientnet_es",
    "efficientnetv2_rw_t",
    "mobilenetv3_large_100",
    "mobilenetv3_small_050",
    "mobilenetv3_small_100",
    "mobilenetv5_300m",
    "vgg11",
)
SCALING = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


def square(photo: str, side: int) -> Image.Image:
    """Both sides get the same framing, so what is compared is pixel scaling and the network."""
    return Image.open(photo).convert("RGB").resize((side, side))


def timm_features(model: Any, image: Image.Image) -> np.ndarray:
    from torchvision.transforms.functional import normalize, to_tensor

    pixels = normalize(to_tensor(image), model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
    return model.eval().forward_features(pixels[None])[0].mean((1, 2)).numpy()


def transformers_features(model: Any, image: Image.Image, scaling: dict) -> np.ndarray:
    from torchvision.transforms.functional import normalize, to_tensor

    pixels = normalize(to_tensor(image), scaling["image_mean"], scaling["image_std"])
    outputs = getattr(model, "vision_model", model).eval()(pixels[None])
    is_pooled = model.config.model_type in ("swin", "siglip")
    return (outputs.pooler_output if is_pooled else outputs.last_hidden_state[:, 0])[0].numpy()


def write_expected(photo: str, folder: Path) -> None:
    import timm
    import torch
    import transformers

    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    cases, image = [], square(photo, 224)
    for name, side in PUBLISHED:
        if name.startswith("timm/"):
            found = timm_features(timm.create_model(f"hf-hub:{name}", True), square(photo, side))
        else:
            scaling = transformers.AutoImageProcessor.from_pretrained(name).to_dict()
            model = transformers.AutoModel.from_pretrained(name)
            found = transformers_features(model, square(photo, side), scaling)
        cases.append((f"hf://{name}", side, found.tolist()))
    for name, options in TRANSFORMERS.items():
        config = transformers.AutoConfig.for_model(name, **options)
        if has_head := name in WITH_HEAD:
            model = getattr(transformers, WITH_HEAD[name])(config)
        else:
            model = transformers.AutoModel.from_config(config)
        for weight in model.parameters():  # or every bias would be zero
            weight += 0.02 * torch.randn_like(weight)
        model.save_pretrained(folder / name)
        (folder / name / "preprocessor_config.json").write_text(json.dumps(SCALING))
        found = transformers_features(model.base_model if has_head else model, image, SCALING)
        cases.append((str(folder / name), 224, found.tolist()))
    for name in TIMM:
        model = timm.create_model(name)
        for weight in model.parameters():
            weight += 0.02 * torch.randn_like(weight)
        for layer in model.modules():  # or a deep random network would amplify rounding
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.weight *= 0.5
        for _ in range(30):  # BatchNorm's statistics must fit, or the features vanish or explode
            model.train()(torch.randn(2, 3, 64, 64))
        timm.models.save_for_hf(model, folder / name, safe_serialization=True)
        cases.append((str(folder / name), 224, timm_features(model, image).tolist()))
    (folder / "expected.json").write_text(json.dumps(cases))


def compare(photo: str, python: str) -> None:
    from remixmatch_tf.backbones.backbone import Backbone
    from remixmatch_tf.support.errors import UserError

    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([python, __file__, photo, "--write", folder], check=True)
        for source, side, theirs in json.loads(Path(folder, "expected.json").read_text()):
            pixels = np.asarray(square(photo, side), np.float32)[None] / 127.5 - 1
            try:
                ours = Backbone(source, side, "depths").pooled(pixels).numpy()[0]
                outcome = (
                    f"relative error {np.linalg.norm(ours - theirs) / np.linalg.norm(theirs):.1e}"
                )
            except UserError as error:
                outcome = str(error)
            print(f"{source.removeprefix(folder + '/')} at {side} pixels: {outcome}", flush=True)


if __name__ == "__main__":
    if sys.argv[2] == "--write":
        write_expected(sys.argv[1], Path(sys.argv[3]))
    else:
        compare(*sys.argv[1:])
