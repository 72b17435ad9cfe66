"""Serves an export through MLServer. It needs TensorFlow, and nothing of remixmatch-tf."""

import numpy as np
import tensorflow as tf
from mlserver import MLModel
from mlserver.codecs import Base64Codec, NumpyCodec, StringCodec
from mlserver.errors import InferenceError
from mlserver.types import InferenceRequest, InferenceResponse


class Classifier(MLModel):
    async def load(self) -> bool:
        self._model = tf.saved_model.load(self.settings.parameters.uri)
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        try:
            files = tf.constant(Base64Codec.decode_input(payload.inputs[0]), tf.string)
            result = self._model.signatures["serving_default"](image_bytes=files)
        except (IndexError, tf.errors.InvalidArgumentError) as error:
            raise InferenceError("Send JPEG, PNG, WebP, GIF or BMP files, in base64.") from error
        names = [name.decode() for name in result["class_names"].numpy()]
        outputs = [StringCodec.encode_output("class_names", names, use_bytes=False)]
        for name in ("probabilities", "familiarity", "unknown", "accepted"):
            if name in result:  # not every export has the last three
                outputs.append(NumpyCodec.encode_output(name, np.asarray(result[name])))
        return InferenceResponse(model_name=self.name, outputs=outputs)
