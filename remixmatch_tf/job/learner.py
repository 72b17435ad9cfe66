"""A classifier together with what it learns from."""

import dataclasses
from typing import Self

import keras
import numpy as np

from remixmatch_tf.config.config import Config
from remixmatch_tf.data.arrays import Data
from remixmatch_tf.job.features import Features
from remixmatch_tf.networks.classifier import Classifier, ModelMaker
from remixmatch_tf.pretrained.classifiers import build_classifier
from remixmatch_tf.training.distributed.devices import Devices
from remixmatch_tf.training.distributed.workers import Orders
from remixmatch_tf.training.lessons import Lesson
from remixmatch_tf.training.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class Learner:
    classifier: Classifier
    data: Data
    features: Features | None = None
    """Of `data`, once computed, if the classifier has a front."""
    lesson: Lesson | None = None

    @classmethod
    def of(cls, config: Config, data: Data, network: keras.Model | ModelMaker | None) -> Self:
        task = (data.image_shape, len(data.class_names), config.algorithm.heads(), config.run.seed)
        crop = config.augmentation.crop
        if network is not None:
            return cls(Classifier(network, *task, crop=crop), data)
        return cls(build_classifier(config.architecture, config.transfer, *task, crop), data)

    @property
    def inputs(self) -> Data:
        """What the classifier is fastest to score."""
        return self.features.plain if self.features else self.data

    def trainer(self, config: Config, devices: Devices, orders: Orders | None = None) -> Trainer:
        fitted = config.fitted(self.data.image_shape)
        return Trainer(
            fitted, self.inputs, self.classifier, devices, self.features, orders, self.lesson
        )

    def with_labeled(self, rows: np.ndarray) -> Self:
        features = self.features.with_labeled(rows) if self.features else None
        return dataclasses.replace(self, data=self.data.with_labeled(rows), features=features)

    def without_heads(self) -> Self:
        return dataclasses.replace(self, classifier=self.classifier.without_heads())
