"""The recipes that `--optimizer` names. η is the learning rate, and only kernels get weight decay.

- `adam` steps by η·√(1 − beta2ᵗ)/(1 − beta1ᵗ)·m/(√v + 10⁻⁸), or with 10⁻⁴ if beta2 is 0. It
  defaults to a constant rate of 0.002, and multiplies kernels by 1 − wd·η, with a wd of 0.02.
- `sgd` sets a ← momentum·a + g, and steps by η·(g + momentum·a), or without `--nesterov` by η·a. It
  defaults to a cosine from 0.03, and adds wd·½Σ kernel² to the loss, with a wd of 0.0005.
- `muon` is Adam, except for convolution kernels and the hidden dense layers of Sequential heads.
  Each of those moves along its Nesterov momentum, made nearly orthogonal by four Newton–Schulz
  iterations and scaled by 0.2·√(the matrix's longer side). It defaults to a cosine from 0.01, and
  decays kernels as `adam` does, with a wd of 0.1.

The cosine schedule is lr·cos(7π/16 · the share of the run done). `--lr_images=N` multiplies η by
the labelled and unlabelled images of an update, over N. The weight average is e ← ema·e + (1 −
ema)·weights, and is evaluated with the live moving statistics.

For a run of n updates, a span of s lowers `--ema` or `--bn_momentum` to at most 1 − 1/(s·n), and
`--wd` to at most 1/(s·lr·n). A pretrained backbone ignores `--bn_span`.
"""
