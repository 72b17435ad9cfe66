"""Pretrained networks, and their cached features.

Pixels are scaled by the publisher's mean and deviation. The framing is the run's, without the
margin that many publishers crop away. A run refuses to resume with other weights, and `export` then
copies the run's own export. `hf download OWNER/NAME config.json` makes later runs take a model's
newest commit.

**Families.** `python benchmarks/backbone_parity.py PHOTO PYTHON` compares at least one model of
each family with its publisher's code, on one photo. DINOv2-small, two ViT-base and two SigLIP-base
models and ResNet-18 have their published weights there, and the others random ones. These families
load only to export or resume a run that began on one:

- DenseNet's features differ by 4%, because keras-hub pads its first two layers differently.
- MobileNetV5's differ by 61%, for an unknown reason.
- EfficientNet `es` differs by 21%, and `rw_t`, `rw_s` and `rw_m` by 6 to 9%, for an unknown reason.
- keras-hub's conversion of HGNetV2 gives other outputs than timm.
- MiT, ViTDet and Xception have not been compared.

**Readings.** `--readings=last` takes a transformer's class token, SigLIP's pooled output, or the
mean of the last feature map. `depths` adds the mean patch token after half, three quarters and all
of the blocks, or the means of the two stages before. Each is scaled to the same length.

**Image size.** Without `--image_size`, the first of these that applies is taken:

1. the model's fixed size, as with ViT, Swin and SigLIP;
2. 224 pixels on a GPU;
3. 182 for a named `--dataset`, or with `--readings=last`;
4. 224 for at most 10,000 images whose short side is typically over 100, and otherwise 182;
5. the next smaller of 182, 126 and 98, for as long as a budget does not cover 1,000 images.

Even small images gain from being enlarged to 182 pixels, and each step below that costs about three
points. A budget is reckoned at 1,000 patches a second on each core, or 2,000 in int8. A pool that
twice that speed could not cover is first cut to a random `--pool_sample`. Arrays from Python keep
their size.

**Cached features** are stored under a hash of each image's pixels, so they are reused whatever the
labels or paths. They are computed in this order, until 85% of a time budget has passed, or 30%
before fine-tuning:

1. the labelled, validation and test images, always, and up to `--labeled_views` augmented views;
2. the pool in random order, all of it for `graph` and up to 100,000 images for other algorithms;
3. for a training, up to 8 augmented views of every image, or 2 without a budget.

A run keeps the pool images that it began with, so another budget starts a new run.

**The papers' algorithms** run on cached features without CTAugment's feedback or the rotation loss.
On a GPU, those, `--crop` and a teacher make `finetune` the default mode. On a CPU, a teacher needs
`--backbone_mode=frozen` or an `--arch`. Weight decay defaults to `--wd_mode=l2 --wd=0.003`, which
keeps a long run from fitting the noise in a few labels. Under a budget, lengths from 500 to 8,000
updates are tried, each twice the last, until at most 1% of the pool's answers change.

In place of augmentation, which a CPU can rarely afford, these algorithms guess from features that
are averaged 12 times over the `--neighbors` nearest by cosine, each keeping a tenth of its own. The
head learns that guess for the image alone. An approximate search looks only in the 16 nearest
k-means clusters.
"""
