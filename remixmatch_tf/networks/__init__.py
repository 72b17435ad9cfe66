"""The networks that `--arch` names. Parameters are counted for 32×32 colour images and 10 classes.

- `resnet` is a pre-activation Wide ResNet, by default WRN-28-2 with 1,469,642 parameters.
- `shake` is Shake-Shake with the same layout, and 2,923,130.
- `cnn13` is Laine and Aila's 13 layers, with 3,123,850 at `--filters=128`.
- `resnet50` is ResNet-50, for images of about 224 pixels.
- `convnet` is the MixMatch repository's network without BatchNorm.
- `quick` has two convolutions a stage, for minutes on a CPU.
- `swift` is `quick` with pooling in its last stage too, and convolutions that start as the
  identity. It has 288,746.

The Wide ResNet's activations read their gradient's signs from their outputs, which the next
convolution keeps anyway. So a block holds four feature maps, where TensorFlow's own gradient would
hold six.

Winograd's convolution would need half the multiplications. But float32 convolutions already ran as
fast as a large matrix product on a 2.0 GHz Intel Xeon with AVX-512, and without a fused kernel the
extra passes over memory use up the saving.
"""
