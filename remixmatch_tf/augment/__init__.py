"""Image augmentation in TensorFlow ops, which follow Pillow as the original code did.

The weak augmentation mirrors half the images with `--flip`, and shifts each by up to `--shift`
pixels. The gap gets the opposite edge with `--wrap`, and otherwise a reflection. A named data set
is mirrored unless it holds digits or letters, as told by names such as mnist (but not
Fashion-MNIST), svhn, omniglot and cmaterdb.

With `--crop=N`, each view starts as a random box that is resized to N×N, and `--shift` defaults
to 0. The box has at least a tenth of the area, and an aspect between 3:4 and 4:3. Evaluation and
the export take the central N×N pixels.

A strong view gets the weak augmentation, and then the `--strong` policy. With `--nocolor_ops`,
autocontrast, brightness, color, contrast, equalize, invert, posterize and solarize are still drawn,
but do nothing.

Both values of `--augment_in` give the same pixels. Their arithmetic is in integers, so
`--precision` and TF32 don't affect it. `pytest tests/augment` compares each op with the installed
Pillow, on sizes from 4×1 to 224×224, and with pixels recorded from the original code under Pillow
6.2.1. The differences are in grey levels of 255:

- Rotate, shear, translate, rescale, cutout, posterize and solarize match both exactly.
- Blur, smooth, sharpness, brightness, equalize and invert match the recorded pixels. They differ
  from current Pillow by 1, in at most 0.05% of values.
- Color and contrast differ from both by 1; from current Pillow in at most 0.05% of values. Pillow
  has changed its rounding of luminance.
- Autocontrast differs from both by 1; from current Pillow in at most 0.5% of the tested values. It
  divides exactly, whereas Pillow's floating point can fall just short of a whole number.

Unlike the original's, rescale cuts equal margins from both edges, which matters only on half-pixel
ties. Transparent pixels keep their hidden colour through a geometric op, as in current Pillow.
"""
