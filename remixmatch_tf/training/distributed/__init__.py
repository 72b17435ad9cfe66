"""Several devices and several workers.

Each replica draws its own augmentation, dropout and MixUp. Gradients, BatchNorm's moving statistics
and trackers are averaged, and memory banks are gathered. CTAugment's rates follow all replicas'
probes, and a float16 overflow skips the update on all.

**The following is arithmetic, not a measurement.** It assumes machines of 8 GPUs, 100 GB/s between
GPUs, 100 Gbit/s between machines, and 2,500 ResNet-50 images a second on each GPU. An update
all-reduces the float32 gradient, of which a ring of n GPUs sends 2(n − 1)/n over each link.

    One update of fixmatch_imagenet         8 GPUs                  64 GPUs
    passes over 11,264 images               560 ms                  70 ms
    the 102 MB gradient, over each link     180 MB, 2 ms            200 MB, 16 ms
    read from the cache, on each machine    1.2 GB, or 2.1 GB/s     150 MB, or 2.1 GB/s
    strong views, on each machine           9,100 a second          9,100 a second

So input is the likely limit at either size. The exchange starts only after the whole gradient is
computed, and would add about a quarter at 64 GPUs. Workers also wait while the chief evaluates.
WRN-28-2's gradient is 5.9 MB, which takes 0.1 ms at 8 GPUs and 1 ms at 64. The papers' batch leaves
8 labelled images for each of 8 GPUs, though, so latency would dominate.
"""
