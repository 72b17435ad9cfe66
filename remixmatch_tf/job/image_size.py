"""Settles --image_size for a backbone, which has to happen before the images are decoded."""

import dataclasses
import math
from pathlib import Path

from remixmatch_tf.config.config import Config
from remixmatch_tf.config.options import budget_seconds
from remixmatch_tf.data.own import own_images
from remixmatch_tf.pretrained.resolution import suited_side, usual_side


def with_image_size(config: Config) -> Config:
    """Returns the settings with the side that suits the backbone, unless the user gave one."""
    options, transfer, budget = config.data, config.transfer, config.schedule.time_budget
    if options.image_size or not transfer.backbone:
        return config
    # Smaller sides have been measured only with readings at several depths.
    if options.labeled and transfer.readings == "depths":
        flag = "unlabeled" if options.unlabeled else "labeled"
        survey = own_images.survey(flag, Path(getattr(options, flag)))
        seconds = budget_seconds(budget) if budget else math.inf
        side = suited_side(transfer.backbone, survey.side, survey.count, seconds)
    else:
        side = usual_side(transfer.backbone)
    return dataclasses.replace(config, data=dataclasses.replace(options, image_size=side))
