"""TensorFlow Serving's REST protocol, for the two signatures that an export has.

It follows `json_tensor.cc` and `http_rest_api_util.cc` in github.com/tensorflow/serving.
"""

import base64
import binascii
import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from google.protobuf import json_format
from tensorflow.core.protobuf import saved_model_pb2

from remixmatch_tf.support.errors import UserError

MODEL_NAME = "classifier"
MOST_IMAGES = 1000

_INPUTS = {"serving_default": "image_bytes", "pixels": "pixels"}


@dataclasses.dataclass(frozen=True)
class PredictRequest:
    """Each image is a file's content, or uint8 pixels (height, width, channels)."""

    images: list[bytes] | list[np.ndarray]
    is_by_row: bool
    """Whether it came as `instances`, and not as `inputs`."""

    @classmethod
    def parse(cls, body: bytes) -> Self:
        try:
            request = json.loads(body)
        except (ValueError, RecursionError) as error:
            raise UserError(f"The body is not JSON: {error}. Send a file to /predict.") from error
        if not isinstance(request, dict) or ("instances" in request) == ("inputs" in request):
            raise UserError('Send an object with either "instances" or "inputs".')
        signature = request.get("signature_name") or "serving_default"
        if signature not in list(_INPUTS):
            raise UserError(f'"signature_name" must be {" or ".join(_INPUTS)}.')
        name, is_by_row = _INPUTS[signature], "instances" in request
        values = request["instances"] if is_by_row else _unnamed(request["inputs"], name)
        if not isinstance(values, list) or not 0 < len(values) <= MOST_IMAGES:
            raise UserError(f"Send a list of 1 to {MOST_IMAGES:,} images.")
        values = [_unnamed(each, name) for each in values] if is_by_row else values
        return cls(_pixels(values) if name == "pixels" else list(map(_content, values)), is_by_row)

    def answer(self, rows: list[dict[str, Any]]) -> dict[str, Any]:
        """`rows` has each image's outputs by name."""
        if self.is_by_row:
            return {"predictions": rows}
        return {"outputs": {name: [row[name] for row in rows] for name in rows[0]}}


def status(version: int) -> dict[str, Any]:
    fine = {"error_code": "OK", "error_message": ""}
    return {
        "model_version_status": [{"version": f"{version}", "state": "AVAILABLE", "status": fine}]
    }


def metadata(export: Path, version: int) -> dict[str, Any]:
    stored = saved_model_pb2.SavedModel.FromString((export / "saved_model.pb").read_bytes())
    signatures = {
        name: json_format.MessageToDict(
            each, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )
        for name, each in stored.meta_graphs[0].signature_def.items()
    }
    return {
        "model_spec": {"name": MODEL_NAME, "signature_name": "", "version": f"{version}"},
        "metadata": {"signature_def": {"signature_def": signatures}},
    }


def _unnamed(value: Any, name: str) -> Any:
    """A signature's only input may be given with its name or without."""
    if not isinstance(value, Mapping) or "b64" in value:
        return value
    if name not in value:
        raise UserError(f'The input of this signature is called "{name}".')
    return value[name]


def _content(value: Any) -> bytes:
    try:
        return base64.b64decode("".join(value["b64"].split()), validate=True)
    except (TypeError, LookupError, AttributeError, binascii.Error, ValueError) as error:
        raise UserError('Give each file as {"b64": "its content in Base64"}.') from error


def _pixels(values: list) -> list[np.ndarray]:
    mistake = "Give pixels from 0 to 255, as images of one shape: [height][width][1 to 4 channels]."
    try:
        pixels = np.array(values)
    except ValueError as error:
        raise UserError(mistake) from error
    is_shaped = pixels.ndim == 4 and pixels.shape[3] <= 4 and pixels.size
    if not (is_shaped and pixels.dtype.kind == "i" and 0 <= pixels.min() <= pixels.max() <= 255):
        raise UserError(mistake)
    return list(pixels.astype(np.uint8))
